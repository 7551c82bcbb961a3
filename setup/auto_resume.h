// --auto_resume: one command line that starts a job, continues it, or finds it done.
#pragma once

#include "common/config/job.pb.h"
#include "common/config/process_flags.h"

namespace gradwire {

// With --auto_resume, sets `options.resume` if the run directory holds a job. If that job has
// completed as `asked`, it says so and returns false: there is nothing to do. Throws an InputError
// if it has completed with other settings and is not to be made longer. Only the process that
// starts or leads a job calls it.
bool ResolveAutoResume(const JobConfig& asked, ProcessOptions& options);

}  // namespace gradwire
