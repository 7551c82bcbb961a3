// The lines that a job's lead sends its launcher with TellLauncher(). In single mode it sends only
// kBusy, once, and kSaving.
#pragma once

#include <optional>
#include <sstream>
#include <string>
#include <string_view>

namespace gradwire::lead_notes {

// Four times a second, from shard 0's loop.
inline constexpr std::string_view kAlive = "alive";
// It is outside that loop, so its silence means nothing until the next kAlive.
inline constexpr std::string_view kBusy = "busy";
// Again and again during a save that a stop should wait for.
inline constexpr std::string_view kSaving = "saving";
// The job has started, or has started again from a checkpoint.
inline constexpr std::string_view kTraining = "training";

// "lost ps 1 pid 4242": it has given that shard up, dead or frozen.
struct LostShard {
  int rank = 0;
  int pid = 0;
};

inline std::optional<LostShard> ParseLostShard(const std::string& note) {
  constexpr std::string_view kStart = "lost ps ";
  std::istringstream words(note.starts_with(kStart) ? note.substr(kStart.size()) : "");
  LostShard shard;
  if (std::string word; words >> shard.rank >> word >> shard.pid) return shard;
  return std::nullopt;
}

}  // namespace gradwire::lead_notes
