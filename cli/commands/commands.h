// The subcommands, one file each but for those in python_commands.cc. They take the arguments
// after their name and return the exit status.
#pragma once

#include "common/base/program.h"

namespace gradwire {

int AgentCommand(Arguments arguments);
int CompareCommand(Arguments arguments);
int CompletionCommand(Arguments arguments);
int DataCommand(Arguments arguments);
int DevicesCommand(Arguments arguments);
int DoctorCommand(Arguments arguments);
int EvalCommand(Arguments arguments);
int GuardCommand(Arguments arguments);
int InspectCommand(Arguments arguments);
int JobsCommand(Arguments arguments);
int LogsCommand(Arguments arguments);
int PredictCommand(Arguments arguments);
int ReportCommand(Arguments arguments);
int RunCommand(Arguments arguments);
int StatCommand(Arguments arguments);
int StopCommand(Arguments arguments);
int SweepCommand(Arguments arguments);
int TrainCommand(Arguments arguments);
int TuneCommand(Arguments arguments);

}  // namespace gradwire
