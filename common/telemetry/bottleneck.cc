#include "common/telemetry/bottleneck.h"

#include <algorithm>

#include <fmt/core.h>

namespace gradwire {

std::array<Activity, 5> Activities(const wire::TimeSplit& time) {
  return {{{"data", time.data()},
           {"compute", time.compute()},
           {"network", time.network()},
           {"barrier", time.barrier()},
           {"server", time.server()}}};
}

std::optional<Bottleneck> FindBottleneck(std::span<const ProcessRecord> processes) {
  auto sums = Activities({});
  double total = 0;
  for (const ProcessRecord& process : processes) {
    const auto activities = Activities(process.usage.time());
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i].seconds += activities[i].seconds;
      total += activities[i].seconds;
    }
  }
  if (total <= 0) return std::nullopt;
  const Activity& longest = *std::max_element(
      sums.begin(), sums.end(), [](const auto& a, const auto& b) { return a.seconds < b.seconds; });
  return Bottleneck{longest.name,
                    fmt::format("{:.0f}% of the workers' time", 100 * longest.seconds / total)};
}

}  // namespace gradwire
