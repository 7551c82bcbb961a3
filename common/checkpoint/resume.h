// What --resume takes over from a run, and what it lets the user change.
#pragma once

#include <filesystem>
#include <optional>

#include "common/checkpoint/checkpoint_file.h"
#include "common/config/job.pb.h"

namespace gradwire {

// The job in `run_dir`, with the settings that were `asked` for. Throws an InputError if there is
// none, or for a setting that would make it another job.
JobConfig ResumedJob(const JobConfig& asked, const std::filesystem::path& run_dir);

// The newest whole checkpoint in `run_dir`, if the run has saved any. Throws an InputError if `job`
// cannot go on from it.
std::optional<Checkpoint> NewestCheckpointOf(const wire::JobSpec& job,
                                             const std::filesystem::path& run_dir);

}  // namespace gradwire
