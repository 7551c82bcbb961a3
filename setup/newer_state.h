// A run that completed and was then resumed holds its earlier model.safetensors until it completes
// again. These keep that file from passing for the run's newest state.
#pragma once

#include <filesystem>
#include <optional>

#include "common/checkpoint/checkpoint_file.h"
#include "common/files/run_directory.h"

namespace gradwire {

struct NewerState {
  std::filesystem::path file;
  Checkpoint checkpoint;
};

// The checkpoint that is newer than the run's model, if it has both. Throws an InputError, naming
// both, if they differ and the run's records do not tell which is newer.
std::optional<NewerState> StateAfterModel(const RunDirectory& run);

// Throws an InputError that names both files if there is such a checkpoint.
void RequireModelIsNewest(const RunDirectory& run);

// Whether the run's summary says that it has completed.
bool HasCompleted(const RunDirectory& run);

}  // namespace gradwire
