// Refuses a job that would run out of something, before it trains. Each function throws an
// InputError with the need, the limit and the way out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "common/config/process_flags.h"
#include "setup/memory_estimate.h"

namespace gradwire {

// For `share` of the job on the host of that name, which has `usable` bytes.
void RequireMemory(const MemoryEstimate& memory, const HostShare& share, uint64_t usable,
                   const std::string& host);

// The memory, address space and open files for shard 0, or for the process of single mode. If the
// job is on loopback, for all its processes.
void RequireRoomToLead(const wire::JobSpec& job, const MemoryEstimate& memory,
                       const ProcessOptions& options);

// The memory and address space for this process, as a worker.
void RequireRoomToWork(const MemoryEstimate& memory);

// The open files for starting and watching the job's processes on so many hosts.
void RequireFilesToLaunch(const JobConfig& job, int hosts);

// The room in `run_dir`, which need not exist yet, for what the job saves after `first_step`.
void RequireDisk(const wire::JobSpec& job, const std::filesystem::path& run_dir,
                 int64_t first_step);

}  // namespace gradwire
