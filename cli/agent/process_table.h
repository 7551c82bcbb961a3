// This host's processes, read from /proc.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace gradwire {

struct ProcessEntry {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  bool ended = false;        // it is a zombie
  uint64_t start_ticks = 0;  // since boot; tells it from a later process with the same id
  double cpu_seconds = 0;
  double reaped_cpu_seconds = 0;  // of the children that it has waited for
  double rss_mb = 0;
  uint64_t ignored_signals = 0;  // a bit for each, from signal 1 on
  uint64_t caught_signals = 0;

  bool Ignores(int signal) const { return (ignored_signals >> (signal - 1) & 1) != 0; }
  bool Catches(int signal) const { return (caught_signals >> (signal - 1) & 1) != 0; }
};

std::optional<ProcessEntry> LookUpProcess(pid_t pid);

// A snapshot of all processes.
class ProcessTable {
 public:
  ProcessTable();

  std::vector<ProcessEntry> DescendantsOf(pid_t pid) const;

 private:
  std::multimap<pid_t, ProcessEntry> by_parent_;
};

}  // namespace gradwire
