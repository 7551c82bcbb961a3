// Where the rows of `gradwire stat` come from.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/stat/stat_options.h"
#include "common/monitor/host_sample.pb.h"

namespace gradwire {

// One host or more. Samples come one for each host, in the order of Names().
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual std::vector<std::string> Names() const = 0;
  // A row to show before the first delay has passed; empty if the source has none.
  virtual std::vector<wire::HostSample> SinceBoot() const { return {}; }
  // Covers the time since the previous call, or since construction. Throws an Error for a lost
  // host.
  virtual std::vector<wire::HostSample> Sample() = 0;
};

// The hosts that the options name, or else this one. Throws an Error.
std::unique_ptr<SampleSource> OpenSampleSource(const StatOptions& options);

}  // namespace gradwire
