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
  int gpus = 0;  // that are watched
};

// One host or more. Samples come one for each host, in the order of Hosts().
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

// The hosts that the options name, or else this one. Throws an Error, as for --gpu if none of them
// has a GPU to watch.
std::unique_ptr<SampleSource> OpenSampleSource(const StatOptions& options);

}  // namespace gradwire
