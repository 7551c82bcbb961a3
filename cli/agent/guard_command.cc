// gradwire guard: the parent of one rank or server of `gradwire run`. A user's program may start
// others, which may leave its process group and lose their parents. They all come to the guard,
// which kills them when the program ends or the agent has gone.
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "cli/agent/process_table.h"
#include "cli/agent/program_processes.h"
#include "cli/commands.h"
#include "common/base/stop.h"

namespace gradwire {
namespace {

ChildProcess StartGuarded(const agent::Program& program) {
  for (const std::string& name : program.unset()) unsetenv(name.c_str());
  // In this process, since its own PATH is the one that is searched.
  for (const auto& [name, value] : program.environment()) setenv(name.c_str(), value.c_str(), 1);
  setenv("PWD", program.folder().c_str(), 1);
  const FileDescriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  return ChildProcess({.command = {program.command().begin(), program.command().end()},
                       .descriptors = {{STDIN_FILENO, nothing.get()}},
                       .folder = program.folder(),
                       .detach_from_terminal = true,
                       .default_signals = true});
}

void ReapAllBut(pid_t program) {
  while (true) {
    siginfo_t ended{};
    waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid == 0 || ended.si_pid == program) return;
    waitpid(ended.si_pid, nullptr, 0);
  }
}

// Passes signals on until the program has ended.
ChildProcess::Exit AwaitGuarded(ChildProcess& program) {
  std::signal(SIGCHLD, [](int /*signal*/) {});  // cuts the wait short
  for (pollfd line{kGuardLineDescriptor, POLLIN};;) {
    if (const std::optional<ChildProcess::Exit> exit = program.Poll()) return *exit;
    ReapAllBut(program.pid());
    if (StopRequest() != nullptr) kill(-program.pid(), SIGKILL);
    if (poll(&line, 1, 100) != 1) continue;
    char signal = SIGKILL;
    if (read(line.fd, &signal, 1) != 1) line.fd = -1;
    kill(-program.pid(), signal);
  }
}

// Only children are signalled, as their ids stay theirs until they are reaped here. Their own
// children are this process's in the next round.
void KillDescendants() {
  constexpr double kSecondsToDie = 60;  // a process may be stuck in a driver
  for (WaitTimer timer; timer.Waited() < kSecondsToDie;) {
    const pid_t reaped = waitpid(-1, nullptr, WNOHANG);
    if (reaped < 0) return;
    if (reaped > 0) continue;
    for (const ProcessEntry& process : ProcessTable().DescendantsOf(getpid())) {
      if (process.parent == getpid()) kill(process.pid, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace

int GuardCommand(Arguments /*arguments*/) {
  agent::Program program;
  if (lseek(kGuardOrderDescriptor, 0, SEEK_SET) != 0 ||
      !program.ParseFromFileDescriptor(kGuardOrderDescriptor) || program.command().empty()) {
    throw InputError("only a launcher runs this; see gradwire run --help");
  }
  close(kGuardOrderDescriptor);
  fcntl(kGuardLineDescriptor, F_SETFD, FD_CLOEXEC);
  prctl(PR_SET_NAME, "gradwire-guard");  // so that it survives a `killall -9 gradwire`
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  StopGracefullyFromNowOn();

  agent::ProgramExit told;
  const std::optional<Error> error = ErrorFrom([&] {
    ChildProcess child = StartGuarded(program);
    const ChildProcess::Exit exit = AwaitGuarded(child);
    told.set_status(exit.status);
    told.set_signal(exit.signal);
  });
  told.set_clock(Now());
  if (error) {
    told.set_status(kExitBadInput);
    told.set_not_started(error->what());
  }
  KillDescendants();

  rusage used{};
  getrusage(RUSAGE_CHILDREN, &used);
  told.set_cpu_seconds(static_cast<double>(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
                       static_cast<double>(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6);
  told.set_peak_rss_mb(static_cast<double>(used.ru_maxrss) / 1024);
  return told.SerializeToFileDescriptor(kGuardLineDescriptor) ? 0 : kExitJobFailed;
}

}  // namespace gradwire
