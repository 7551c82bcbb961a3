#pragma once

#include <optional>

#include "common/base/error.h"
#include "common/base/file_descriptor.h"
#include "common/config/process_flags.h"

namespace gradwire {

// Answers the other processes of a job that the lead will not train, so that they do not wait for
// --start_timeout. Each is told `error`, or else that the job has completed. Returns when the
// `workers` and the followers have all gone, or when none has come for a while.
void TurnOthersAway(const ProcessOptions& options, FileDescriptor listener, int workers,
                    const std::optional<Error>& error);

}  // namespace gradwire
