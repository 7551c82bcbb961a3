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

  // Call it often. A change counts once two readings in a row agree, so a half-written file is
  // ignored. A wrong file gets one warning, and changes nothing.
  std::vector<Change> Poll();

 private:
  struct Reading {
    std::map<std::string, int> slots;
    std::string error;
    bool operator==(const Reading&) const = default;
  };

  const std::string path_;
  std::map<std::string, int> slots_;
  Reading last_;
  std::string warned_of_;
  PeriodicTimer reads_{0.5};
};

}  // namespace gradwire
