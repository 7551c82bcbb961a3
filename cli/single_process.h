#pragma once

#include "common/config/job.pb.h"
#include "common/config/process_flags.h"

namespace gradwire {

// --mode single: the arithmetic of sync mode with no server and no sockets. `job` has been through
// WithDefaults(). Throws the job's Error.
void TrainInThisProcess(JobConfig job, const ProcessOptions& options);

}  // namespace gradwire
