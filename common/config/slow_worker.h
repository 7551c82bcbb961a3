#pragma once

#include "common/config/job.pb.h"

namespace gradwire {

// How many times slower --slow_worker makes this worker: 1 unless it is the one named. Throws an
// InputError if the setting is not RANK:FACTOR, or names a worker that the job lacks.
double SlowdownOf(const JobConfig& job, int rank);

}  // namespace gradwire
