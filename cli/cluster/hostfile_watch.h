#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/cluster/cluster_config.h"
#include "common/base/clock.h"

namespace gradwire {

// Follows the hostfile of a running job.
class HostfileWatch {
 public:
  struct Change {
    std::string destination;
    int slots = 0;  // now
    int added = 0;  // negative if it has fewer than before
  };

  // `config` is what the file held at the start. Without a hostfile nothing ever changes.
  explicit HostfileWatch(const ClusterConfig& config);

  // Call it often. A change counts once two looks in a row agree, so that a file in the making
  // does not. A wrong file gets one warning, and changes nothing.
  std::vector<Change> Poll();

 private:
  struct Look {
    std::map<std::string, int> slots;
    std::string mistake;
    bool operator==(const Look&) const = default;
  };

  const std::string path_;
  std::map<std::string, int> slots_;
  Look last_;
  std::string warned_of_;
  PeriodicTimer looks_{0.5};
};

}  // namespace gradwire
