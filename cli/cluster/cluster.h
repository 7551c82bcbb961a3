#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/cluster/cluster_config.h"
#include "cli/cluster/host.h"
#include "common/base/error.h"

namespace gradwire {

// A connection to each host of a ClusterConfig, in its order. A listed name for the launcher's own
// host needs no ssh. Ending it ends every process that was started through it.
class Cluster {
 public:
  // Starts ssh.
  explicit Cluster(const ClusterConfig& config);
  // Groups hosts that are connected already.
  explicit Cluster(std::vector<std::shared_ptr<Host>> hosts) : hosts_(std::move(hosts)) {}

  int size() const { return static_cast<int>(hosts_.size()); }
  bool all_local() const;
  Host& operator[](int index) { return *hosts_[index]; }

  // These work on all hosts in parallel. TryOnEach() returns each host's Error, and the other two
  // throw the first.
  std::vector<std::optional<Error>> TryOnEach(const std::function<void(int index)>& work);
  void OnEach(const std::function<void(int index)>& work);
  void Connect();

  std::vector<std::string> Names() const;
  // Each sample covers the time since the last call.
  std::vector<wire::HostSample> Sample();

 private:
  std::vector<std::shared_ptr<Host>> hosts_;
};

// Returns the path of the set's first file on the host, or nothing if the host lacks the set.
std::string Locate(Host& host, const agent::FileSet& set);
// Like Locate(), but copies the set there if need be. `what` names it to the user.
std::string Provide(Host& host, const agent::FileSet& set, const std::string& what);

}  // namespace gradwire
