// Where the rows of `gradwire stat` come from.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/stat/stat_options.h"
#include "common/wire/host_sample.pb.h"

namespace gradwire {

struct StatHost {
  std::string name;
  int gpus = 0;  // how many GPUs are monitored
};

// Samples one host or several. Each call gives one sample for each host, in the order of Hosts().
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual std::vector<StatHost> Hosts() const = 0;
  // A row to show before the first delay has passed; empty if the source has none.
  virtual std::vector<wire::HostSample> SinceBoot() { return {}; }
  // Covers the time since the previous call, or since construction. Throws an Error for a lost
  // host.
  virtual std::vector<wire::HostSample> Sample() = 0;
};

// Connects to the hosts that the options name, or else samples this one. Throws an Error if a host
// cannot be reached, or if --gpu is given and no host has a GPU.
std::unique_ptr<SampleSource> OpenSampleSource(const StatOptions& options);

}  // namespace gradwire
