// Tests on the hosts of scripts/rehearse_cluster.sh.
#pragma once

#include "tests/process/harness.h"

namespace gradwire {

class RehearsalTest : public ProcessTest {
 protected:
  // A test begins with `if (!OnCluster(...)) return;`. Outside a rehearsal this starts one with
  // those options, runs the same test on its node0, takes on that result and returns false. It
  // skips the test without root.
  bool OnCluster(const Words& options = {});

  // Runs a shell command on node0 and returns its stdout. It must succeed.
  std::string Shell(const std::string& command);

  // Every host's; a rehearsal has no processes but its own.
  static std::vector<pid_t> GradwireProcesses();
};

inline const Words kThreeNodes = {"-H", "node0,node1,node2"};

}  // namespace gradwire
