#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string>

#include "common/monitor/host_sample.pb.h"

namespace gradwire {

// What one GPU's samples come to.
struct GpuRecord {
  std::string name;
  uint64_t memory_total = 0;  // 0 if it has never told its memory
  uint64_t memory_peak = 0;
  double use_sum = 0;
  int64_t use_samples = 0;

  std::optional<double> MeanUse() const;
};
using GpuRecords = std::map<uint32_t, GpuRecord>;  // by index

// One host's file in gpus/, with a row for each GPU of each sample. A file that exists is
// continued. One thread uses it. Throws an Error if it cannot write.
class GpuLog {
 public:
  explicit GpuLog(const std::filesystem::path& path);

  void Append(double epoch_seconds, const wire::HostSample& sample);

  // Of the samples that this object was given.
  const GpuRecords& records() const { return records_; }

 private:
  std::filesystem::path path_;
  std::ofstream file_;
  GpuRecords records_;
};

}  // namespace gradwire
