// What a job may not exceed. job.proto repeats those that bound a flag.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gradwire {

inline constexpr int kMaxWorkers = 256;
inline constexpr int kMaxServers = 64;
inline constexpr int kMaxThreads = 512;
inline constexpr size_t kMaxTensors = 4096;
inline constexpr size_t kMaxParameters = 16'000'000'000;
inline constexpr int64_t kMaxFrameBytes = 4 << 20;

// How far past the oldest unfinished slot work is leased. Shards keep a flag for each of these.
inline constexpr int64_t kMostSlotsAhead = 1'000'000;

}  // namespace gradwire
