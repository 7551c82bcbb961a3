#pragma once

#include <functional>

#include "common/config/job.pb.h"
#include "common/config/process_flags.h"

namespace gradwire {

// --mode single: runs the whole job, with no server and no socket. It calls `on_claimed` once the
// run directory is this process's own.
void TrainInThisProcess(JobConfig job, const ProcessOptions& options,
                        const std::function<void()>& on_claimed);

}  // namespace gradwire
