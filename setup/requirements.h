// Refuses a job that would run out of something, before it trains. Each function throws an
// InputError with the need, the limit and the way out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "common/config/process_flags.h"
#include "setup/memory_estimate.h"

namespace gradwire {

// Checks `share` of the job against the `usable` bytes of the host of that name.
void RequireMemory(const MemoryEstimate& memory, const HostShare& share, uint64_t usable,
                   const std::string& host);

// Checks the memory, address space and open files of the lead, or of single mode's process. For a
// job on loopback it checks the memory of all the processes.
void RequireRoomToLead(const wire::JobSpec& job, const MemoryEstimate& memory,
                       const ProcessOptions& options);

// Checks the memory and address space of this process, as a worker.
void RequireRoomToWork(const MemoryEstimate& memory);

// Checks the open files for starting and watching the job's processes on that many hosts.
void RequireFilesToLaunch(const JobConfig& job, int hosts);

// Checks the disk of `run_dir`, which need not exist, for what is saved after `first_step`.
void RequireDisk(const wire::JobSpec& job, const std::filesystem::path& run_dir,
                 int64_t first_step);

}  // namespace gradwire
