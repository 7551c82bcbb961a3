// The subcommands, one file each. They take the arguments after their name and return the exit
// status.
#pragma once

#include "common/base/program.h"

namespace gradwire {

int StatCommand(Arguments arguments);
int TrainCommand(Arguments arguments);

}  // namespace gradwire
