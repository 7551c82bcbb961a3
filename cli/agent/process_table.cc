#include "cli/agent/process_table.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>

#include <fmt/core.h>

#include "common/base/file_descriptor.h"

namespace gradwire {

std::optional<ProcessEntry> LookUpProcess(pid_t pid) {
  const FileDescriptor file(open(fmt::format("/proc/{}/stat", pid).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 1024> bytes;
  const ssize_t size = file.is_open() ? read(file.get(), bytes.data(), bytes.size()) : 0;
  if (size <= 0) return std::nullopt;
  const std::string text(bytes.data(), size);
  std::istringstream words(text.substr(text.rfind(')') + 1));  // the name may hold anything
  char state = 0;
  words >> state;
  std::array<double, 35> field{};  // numbered as in proc(5)
  for (size_t i = 4; i < field.size(); ++i) words >> field[i];
  if (!words) return std::nullopt;
  const auto ticks = static_cast<double>(sysconf(_SC_CLK_TCK));
  return ProcessEntry{.pid = pid,
                      .parent = static_cast<pid_t>(field[4]),
                      .group = static_cast<pid_t>(field[5]),
                      .ended = state == 'Z' || state == 'X',
                      .start_ticks = static_cast<uint64_t>(field[22]),
                      .cpu_seconds = (field[14] + field[15]) / ticks,
                      .reaped_cpu_seconds = (field[16] + field[17]) / ticks,
                      .rss_mb = field[24] * getpagesize() / (1 << 20),
                      .ignored_signals = static_cast<uint64_t>(field[33]),
                      .caught_signals = static_cast<uint64_t>(field[34])};
}

ProcessTable::ProcessTable() {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end;
       entry.increment(error)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    if (pid <= 0) continue;
    if (const auto process = LookUpProcess(pid)) by_parent_.emplace(process->parent, *process);
  }
}

std::vector<ProcessEntry> ProcessTable::DescendantsOf(pid_t pid) const {
  std::vector<ProcessEntry> found;
  // The bound matters only if ids were reused while the table was read, which can make a cycle.
  for (size_t next = 0; found.size() < by_parent_.size(); pid = found[next++].pid) {
    for (auto [child, end] = by_parent_.equal_range(pid); child != end; ++child)
      found.push_back(child->second);
    if (next == found.size()) break;
  }
  return found;
}

}  // namespace gradwire
