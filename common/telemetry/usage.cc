#include "common/telemetry/usage.h"

#include "common/base/host.h"

namespace gradwire {

wire::Usage MeasureUsage(uint64_t bytes_sent, uint64_t bytes_received) {
  wire::Usage usage;
  usage.set_peak_rss_mb(PeakResidentMegabytes());
  usage.set_cpu_seconds(CpuSeconds());
  usage.set_bytes_sent(bytes_sent);
  usage.set_bytes_received(bytes_received);
  return usage;
}

}  // namespace gradwire
