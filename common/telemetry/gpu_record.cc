#include "common/telemetry/gpu_record.h"

#include <algorithm>

#include "common/base/text.h"

namespace gradwire {

void GpuRecord::Add(const wire::HostSample::Gpu& gpu) {
  name = Printable(gpu.name());
  if (TellsUse(gpu)) {
    use_sum += gpu.use();
    ++use_samples;
  }
  if (gpu.memory_total() == 0) return;
  memory_total = gpu.memory_total();
  memory_peak = std::max(memory_peak, gpu.memory_used());
}

std::optional<double> GpuRecord::MeanUse() const {
  if (use_samples == 0) return std::nullopt;
  return use_sum / static_cast<double>(use_samples);
}

}  // namespace gradwire
