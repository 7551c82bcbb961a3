#include "cli/stat/sample_source.h"

#include <algorithm>
#include <optional>

#include "cli/cluster/cluster.h"
#include "common/base/console.h"
#include "common/base/host.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/monitor/gpu_watch.h"
#include "common/monitor/host_sampler.h"

namespace gradwire {
namespace {

class LocalSampleSource : public SampleSource {
 public:
  // Throws an InputError unless this host has those interfaces.
  LocalSampleSource(const std::vector<std::string>& interfaces, bool with_gpus) {
    const wire::HostSample sample = sampler_.SinceBoot();
    std::vector<std::string> known = {"total"};
    for (const auto& interface : sample.interfaces()) known.push_back(interface.name());
    for (const std::string& name : interfaces) {
      if (std::ranges::count(known, name) > 0) continue;
      throw InputError("this host has no interface '{}'; give -N {}", Printable(name),
                       Listed(known, "or"));
    }
    if (with_gpus) host_.gpus = gpus_.emplace().AwaitGpus();
  }

  std::vector<StatHost> Hosts() const override { return {host_}; }
  std::vector<wire::HostSample> SinceBoot() override { return {WithGpus(sampler_.SinceBoot())}; }
  std::vector<wire::HostSample> Sample() override { return {WithGpus(sampler_.Sample())}; }

 private:
  wire::HostSample WithGpus(wire::HostSample sample) {
    if (gpus_) gpus_->AddTo(sample);
    return sample;
  }

  StatHost host_{HostName()};
  HostSampler sampler_;
  std::optional<GpuWatch> gpus_;
};

class ClusterSampleSource : public SampleSource {
 public:
  ClusterSampleSource(const ClusterConfig& config, bool with_gpus) : cluster_(config) {
    cluster_.Connect();
    for (const std::string& name : cluster_.Names()) hosts_.push_back({name});
    if (with_gpus) WatchGpus();  // not before Connect(), which ships every library that is loaded
    cluster_.Sample();           // so that every host's first interval starts now
  }

  std::vector<StatHost> Hosts() const override { return hosts_; }
  std::vector<wire::HostSample> Sample() override { return cluster_.Sample(); }

 private:
  // A host without GPUs just gets no GPU columns. It is an error only if no host has any.
  void WatchGpus() {
    agent::Request request;
    request.mutable_watch_gpus();
    const auto errors = cluster_.TryOnEach(
        [&](int host) { hosts_[host].gpus = cluster_[host].Ask(request).watched_gpus(); });
    ThrowIfStopped();
    const bool any = std::ranges::any_of(hosts_, &StatHost::gpus);
    for (const std::optional<Error>& error : errors) {
      if (!error) continue;
      if (!any) throw Error(*error);
      Say(fmt::format("No GPU columns: {}", error->what()));
    }
  }

  Cluster cluster_;
  std::vector<StatHost> hosts_;
};

}  // namespace

std::unique_ptr<SampleSource> OpenSampleSource(const StatOptions& options) {
  const bool with_gpus = options.letters.find('G') != std::string::npos;
  if (options.hosts.empty() && options.hostfile.empty() && options.cluster.empty()) {
    return std::make_unique<LocalSampleSource>(options.interfaces, with_gpus);
  }
  return std::make_unique<ClusterSampleSource>(
      ReadCluster({options.hosts, options.hostfile, options.cluster, options.ssh_config}),
      with_gpus);
}

}  // namespace gradwire
