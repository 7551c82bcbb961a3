#pragma once

#include <optional>

#include "common/base/error.h"
#include "common/base/file_descriptor.h"
#include "common/config/process_flags.h"

namespace gradwire {

// For a shard 0 that will not train, and whose other processes no launcher will end. Tells each
// that comes the `error`, or else that the job has completed, so that it does not wait for
// --start_timeout. Returns when `workers` and the further shards have gone, or none has for a
// while.
void TurnOthersAway(const ProcessOptions& options, FileDescriptor listener, int workers,
                    const std::optional<Error>& error);

}  // namespace gradwire
