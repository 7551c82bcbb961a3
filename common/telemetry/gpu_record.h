#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/wire/host_sample.pb.h"

namespace gradwire {

// Bounds the memory that a peer's samples of one host can take.
inline constexpr uint32_t kMostGpus = 256;

inline bool TellsUse(const wire::HostSample::Gpu& gpu) {
  return gpu.use_known() && gpu.use() >= 0 && gpu.use() <= 100;
}

// The totals of one GPU's samples.
struct GpuRecord {
  std::string name;
  uint64_t memory_total = 0;  // 0 if no sample has reported it
  uint64_t memory_peak = 0;
  double use_sum = 0;
  int64_t use_samples = 0;

  void Add(const wire::HostSample::Gpu& gpu);
  std::optional<double> MeanUse() const;
};
using GpuRecords = std::map<uint32_t, GpuRecord>;  // by index

}  // namespace gradwire
