// job.json, which ties a run directory to the process that launched it. There is no other registry.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace gradwire {

struct JobRecord {
  // These five name one process for good; an id alone is used again.
  std::string host;
  std::string boot_id;
  std::string pid_namespace;
  pid_t pid = 0;
  uint64_t start_ticks = 0;

  double started = 0;  // seconds since 1970
  std::vector<std::string> arguments;
  bool detached = false;
  bool stopped = false;  // by `gradwire stop`, too early or too hard for a summary

  // Whether its process, if there still is one, can be seen from here.
  bool IsOfThisHost() const;
  bool Runs() const;
  // Reaches that very process or none.
  void Signal(int signal) const;
};

// Where a detached launcher's stdout and stderr go.
std::filesystem::path LauncherLog(const std::filesystem::path& run_dir);

// Says that `pid` launches the run. A job goes on without its record, so this throws nothing,
// and leaves a disk that stalls to a thread of its own.
void RecordJob(const std::filesystem::path& run_dir, pid_t pid);
// Throws an Error.
void WriteJobRecord(const std::filesystem::path& run_dir, const JobRecord& record);
// Nothing if it is missing or damaged.
std::optional<JobRecord> ReadJobRecord(const std::filesystem::path& run_dir);

// "running", "completed", "failed", "stopped", "died", or "unknown" if only another host can tell.
std::string StateOfJob(const std::filesystem::path& run_dir);

}  // namespace gradwire
