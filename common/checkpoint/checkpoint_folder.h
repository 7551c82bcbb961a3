#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>

#include "common/checkpoint/checkpoint_file.h"
#include "common/files/run_directory.h"

namespace gradwire {

// A run's checkpoints/, whose files are named after their steps.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(const RunDirectory& run) : path_(run.checkpoints()) {}

  std::filesystem::path PathOf(int64_t step) const;
  // By step.
  std::map<int64_t, std::filesystem::path> List() const;

  // Removes all but the newest `keep`, but only once this one is safe. Throws as WriteCheckpoint().
  void Save(const checkpoint::Manifest& manifest, std::span<const std::span<const float>> values,
            int keep) const;

  // Passes over damaged ones, says so, and renames them. Nothing if there are none at all; throws
  // an InputError if there are some and none is whole.
  std::optional<Checkpoint> ReadNewest() const;

 private:
  const std::filesystem::path path_;
};

}  // namespace gradwire
