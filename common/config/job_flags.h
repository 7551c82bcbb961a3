// The job flags, which `gradwire train` and gradwire-ps share.
#pragma once

#include <string>
#include <vector>

#include "common/config/command_line.h"
#include "common/config/job.pb.h"

namespace gradwire {

FlagGroup JobFlags();

// Like JobFromFlags() without the checks, for a user's program that gives the values a meaning.
JobConfig UncheckedJobFromFlags();

// What the user asked for: the --config file overridden by flags, checked, without defaults.
JobConfig JobFromFlags();

// The arguments that give `job` to another program.
std::vector<std::string> ToArguments(const JobConfig& job);

}  // namespace gradwire
