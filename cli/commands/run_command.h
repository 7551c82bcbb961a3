#pragma once

#include <optional>

#include "cli/launch/program_job.h"
#include "common/base/program.h"

namespace gradwire {

// The job that `gradwire run` would start, without its token and folder; none if the arguments
// asked only for help or a list, which is then printed. Throws an InputError.
std::optional<ProgramJob> ProgramJobFrom(Arguments arguments);

}  // namespace gradwire
