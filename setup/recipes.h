// What a job does where its user says nothing.
#pragma once

#include "common/config/job.pb.h"

namespace gradwire {

// `job` with every default that depends neither on the data nor on the hosts, and with the text of
// its model file. Throws an InputError for a wrong setting or model file.
JobConfig WithDefaults(JobConfig job);

}  // namespace gradwire
