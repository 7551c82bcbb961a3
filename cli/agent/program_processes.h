// An agent's part in `gradwire run`.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "cli/agent/agent.pb.h"
#include "cli/agent/child_process.h"
#include "cli/agent/job_processes.h"
#include "common/base/clock.h"

namespace gradwire {

// What `gradwire guard` is started with, beside the program's own stdout and stderr.
inline constexpr int kProgramDescriptor = 7;     // passed on: a rank's events, a server's socket
inline constexpr int kGuardLineDescriptor = 8;   // takes signals, a byte each; gives a ProgramExit
inline constexpr int kGuardOrderDescriptor = 9;  // a file that holds the agent::Program

// Ranks and their servers on this host. Each runs under a guard process, which ends it and all its
// descendants when this object goes, even if that is by SIGKILL.
class ProgramProcesses {
 public:
  explicit ProgramProcesses(JobProcesses::Options options) : options_(std::move(options)) {}
  ~ProgramProcesses();

  // `listener` is a server's socket, and null for a rank.
  void Start(agent::Program program, const FileDescriptor* listener);
  // Reaches each one's process group; guard_command.cc says what follows. SIGKILL reaches all
  // descendants.
  void Signal(const agent::ProgramSignal& signal);

  // Does not wait. Returns whether it took samples, as it does twice a second and at the end.
  bool Collect(agent::News& news);

 private:
  struct Guarded {
    int id = 0;
    bool is_server = false;
    ChildProcess guard;
    FileDescriptor line;
    FileDescriptor out;
    FileDescriptor err;
    FileDescriptor events;
  };

  const JobProcesses::Options options_;
  std::list<Guarded> programs_;
  PeriodicTimer samples_{0.5, 0.5};
};

agent::Survey SurveyFor(const agent::Program& program);

// All different. Nothing holds them, since another framework's process will bind them itself.
std::vector<int> FindFreePorts(const agent::FreePorts& wanted);

}  // namespace gradwire
