// The subcommands, one file each. They take the arguments after their name and return the exit
// status.
#pragma once

#include "common/base/program.h"

namespace gradwire {

int AgentCommand(Arguments arguments);
int DoctorCommand(Arguments arguments);
int StatCommand(Arguments arguments);
int TrainCommand(Arguments arguments);

}  // namespace gradwire
