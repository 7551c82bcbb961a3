#include "cli/stat/sample_source.h"

#include <algorithm>

#include "cli/cluster/cluster.h"
#include "common/base/host.h"
#include "common/base/text.h"
#include "common/monitor/host_sampler.h"

namespace gradwire {
namespace {

class LocalSampleSource : public SampleSource {
 public:
  // Throws an InputError unless this host has those interfaces.
  explicit LocalSampleSource(const std::vector<std::string>& interfaces) {
    const wire::HostSample sample = sampler_.SinceBoot();
    std::vector<std::string> known = {"total"};
    for (const auto& interface : sample.interfaces()) known.push_back(interface.name());
    for (const std::string& name : interfaces) {
      if (std::ranges::count(known, name) > 0) continue;
      throw InputError("this host has no interface '{}'; give -N {}", Printable(name),
                       Listed(known, "or"));
    }
  }

  std::vector<std::string> Names() const override { return {HostName()}; }
  std::vector<wire::HostSample> SinceBoot() const override { return {sampler_.SinceBoot()}; }
  std::vector<wire::HostSample> Sample() override { return {sampler_.Sample()}; }

 private:
  HostSampler sampler_;
};

class ClusterSampleSource : public SampleSource {
 public:
  explicit ClusterSampleSource(const ClusterConfig& config) : cluster_(config) {
    cluster_.Connect();
    cluster_.Sample();  // so that every host's first interval starts now
  }

  std::vector<std::string> Names() const override { return cluster_.Names(); }
  std::vector<wire::HostSample> Sample() override { return cluster_.Sample(); }

 private:
  Cluster cluster_;
};

}  // namespace

std::unique_ptr<SampleSource> OpenSampleSource(const StatOptions& options) {
  if (options.hosts.empty() && options.hostfile.empty() && options.cluster.empty()) {
    return std::make_unique<LocalSampleSource>(options.interfaces);
  }
  return std::make_unique<ClusterSampleSource>(
      ReadCluster({options.hosts, options.hostfile, options.cluster, options.ssh_config}));
}

}  // namespace gradwire
