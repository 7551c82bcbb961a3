#include "common/telemetry/gpu_log.h"

#include <algorithm>
#include <cerrno>

#include "common/base/text.h"
#include "common/files/run_directory.h"
#include "common/files/whole_file.h"

namespace gradwire {

std::optional<double> GpuRecord::MeanUse() const {
  if (use_samples == 0) return std::nullopt;
  return use_sum / static_cast<double>(use_samples);
}

GpuLog::GpuLog(const std::filesystem::path& path) : path_(path) {
  std::error_code error;  // the first row will tell
  create_directories(path.parent_path(), error);
  file_ = AppendAfterLastLine(path);
  if (file_size(path, error) == 0) file_ << "epoch,gpu,util,used,total\n";
}

void GpuLog::Append(double epoch_seconds, const wire::HostSample& sample) {
  constexpr uint32_t kMostGpus = 256;  // bounds what a peer can make us keep
  for (const wire::HostSample::Gpu& gpu : sample.gpus()) {
    if (gpu.index() >= kMostGpus) continue;
    GpuRecord& record = records_[gpu.index()];
    record.name = Printable(gpu.name());
    std::string use;
    if (gpu.use_known() && gpu.use() >= 0 && gpu.use() <= 100) {
      use = fmt::format("{:.1f}", gpu.use());
      record.use_sum += gpu.use();
      ++record.use_samples;
    }
    std::string memory = ",";
    if (gpu.memory_total() > 0) {
      memory = fmt::format("{},{}", gpu.memory_used(), gpu.memory_total());
      record.memory_total = gpu.memory_total();
      record.memory_peak = std::max(record.memory_peak, gpu.memory_used());
    }
    file_ << fmt::format("{:.3f},{},{},{}\n", epoch_seconds, gpu.index(), use, memory);
  }
  if (!file_.flush()) throw RunFileError(path_, errno);
}

}  // namespace gradwire
