#pragma once

#include <filesystem>
#include <memory>

#include "common/telemetry/record.h"

namespace gradwire {

// Writes a new TensorBoard event file in `folder`. It begins with the model graph of `new_job`,
// which is null for a resumed run and for a user's program.
std::unique_ptr<RecordWriter> MakeBoardWriter(const std::filesystem::path& folder,
                                              const wire::JobSpec* new_job);

}  // namespace gradwire
