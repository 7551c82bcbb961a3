#pragma once

#include "common/config/process_flags.h"

namespace gradwire {

// Joins the job at options.ps_hosts and computes for it. Returns when the job has completed, or
// throws its Error.
void RunWorker(const ProcessOptions& options);

}  // namespace gradwire
