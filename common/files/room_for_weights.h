// Keeps a run's logs and metrics from filling the disk before the weights are saved. A process
// writes one run, so the setting is global. Any thread may call these; they may wait for the disk.
#pragma once

#include <cstdint>
#include <filesystem>

namespace gradwire {

// What is kept free besides the weights: room for the summary and the last events.
inline constexpr uint64_t kRoomForSummary = 64 << 10;

// From now on, records leave `bytes` free on the disk that holds `folder`.
void KeepRoomOn(const std::filesystem::path& folder, uint64_t bytes);

// Throws an Error if `bytes` more in the record `file` would take some of that room.
void RequireRoomForRecord(const std::filesystem::path& file, uint64_t bytes);

}  // namespace gradwire
