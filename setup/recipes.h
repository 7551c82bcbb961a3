// The defaults of a job's settings.
#pragma once

#include <cstdint>
#include <optional>

#include "common/config/job.pb.h"

namespace gradwire {

// `job` with every default that depends neither on the data nor on the hosts, and with the text of
// its model file. Throws an InputError for a wrong setting or model file.
JobConfig WithDefaults(JobConfig job);

// The length of a job for which neither a flag nor a user's model file gives one.
struct DefaultLength {
  int64_t epochs = 0;
  int64_t min_steps = 0;  // on small data, the epochs are multiplied to reach these
};

// Returns nothing if `job` has a length. `job` must have been through WithDefaults().
std::optional<DefaultLength> DefaultLengthOf(const JobConfig& job);

}  // namespace gradwire
