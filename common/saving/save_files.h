// The part of a save that touches the disk. Any thread may call these; they wait for the disk.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/checkpoint/checkpoint_file.h"
#include "common/files/run_directory.h"

namespace gradwire {

// One state of a job, and the files that it is still to become.
struct Save {
  checkpoint::Manifest manifest;
  std::vector<std::span<const float>> values;  // manifest.arrays() arrays, in consecutive pieces
  std::shared_ptr<void> owner;                 // keeps `values` alive and unchanged
  KeptWeights kept;  // early stopping's weights, which become the model if set
  bool as_model = false;
  bool as_checkpoint = true;

  std::span<const std::span<const float>> Weights() const {
    return std::span(values).first(values.size() / manifest.arrays());
  }
};

// Throws the Error of a job that has diverged if a value is NaN or infinite.
void RequireFinite(const Save& save);

// Clears `as_model` once the model is on the disk. Throws an Error if it cannot write.
void WriteSave(Save& save, const RunDirectory& run);

// Where a run's state may go when its own folder takes no more, the most lasting place first: new
// folders in the cache and among the temporary files.
std::vector<std::filesystem::path> RescuePlaces(const RunDirectory& run, uint64_t run_id);

// Makes the first of `places` that has room a run directory, for its owner alone, that can be
// resumed from `save`. Returns that place, or nothing if none has room.
std::optional<std::filesystem::path> Rescue(const Save& save,
                                            std::span<const std::filesystem::path> places);

}  // namespace gradwire
