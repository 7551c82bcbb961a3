// The two kinds of gradwire-ps. Each returns when the job has completed, or throws its Error.
#pragma once

#include <algorithm>

#include "common/base/file_descriptor.h"
#include "common/base/host.h"
#include "common/config/process_flags.h"
#include "common/tensors/float_buffer.h"
#include "common/wire/wire.pb.h"

namespace gradwire {

// Shard 0, which also coordinates the job and writes its run directory. `weights` are the initial
// ones. If the job has no --threads, it is resolved once the workers are known.
void RunLeadServer(const ProcessOptions& options, FileDescriptor listener, const wire::JobSpec& job,
                   FloatBuffer weights);

// Any other shard. It gets the job and its initial weights from shard 0.
void RunFurtherServer(const ProcessOptions& options, FileDescriptor listener);

// Updates are bound by memory bandwidth, which a few cores use up.
inline int UpdateThreads() { return std::clamp(UsableCores() / 4, 2, 8); }

}  // namespace gradwire
