#include "cli/jobs/detach.h"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <sstream>
#include <thread>

#include <gflags/gflags.h>

#include "cli/agent/child_process.h"
#include "cli/jobs/job_record.h"
#include "common/base/console.h"
#include "common/base/stop.h"
#include "common/files/run_directory.h"
#include "common/telemetry/training_tracker.h"

DEFINE_bool(detach, false, "go on in the background; see gradwire jobs, logs and stop");

namespace gradwire {
namespace {

// For a job that failed to start: prints its output, and restores the folder to its earlier state.
void ReplayAndRemoveLog(const std::filesystem::path& run_dir, off_t earlier_bytes,
                        bool folder_existed) {
  const std::filesystem::path log = LauncherLog(run_dir);
  std::ostringstream said;
  said << std::ifstream(log).seekg(earlier_bytes).rdbuf();
  RelayToStderr(said.str());
  std::error_code not_empty;
  resize_file(log, earlier_bytes, not_empty);
  if (earlier_bytes == 0) remove(log, not_empty);
  remove(log.parent_path(), not_empty);
  if (!folder_existed) remove(run_dir, not_empty);
}

}  // namespace

bool DetachRequested() { return FLAGS_detach; }

int Detach(const std::string& subcommand, Arguments arguments,
           const std::filesystem::path& run_dir) {
  constexpr double kSecondsToBegin = 15;  // enough for the checks, though not for a download
  if (StateOfJob(run_dir) == "running")
    throw InputError("the job in {} is still running; stop it first, or choose another --run_dir",
                     run_dir.string());
  std::error_code ignored;  // open() reports any failure below
  const bool folder_existed = exists(run_dir, ignored);
  create_directories(LauncherLog(run_dir).parent_path(), ignored);
  const FileDescriptor log(
      open(LauncherLog(run_dir).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!log.is_open())
    throw InputError("cannot write to {} ({}); choose another --run_dir", run_dir.string(),
                     ErrnoText(errno));
  const off_t earlier_bytes = lseek(log.get(), 0, SEEK_END);

  std::vector<std::string> command = {ProgramFolder() / "gradwire", subcommand};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.insert(std::ranges::find(command, "--"),
                 {"--detach=false", "--run_dir=" + run_dir.string()});
  const FileDescriptor no_input(open("/dev/null", O_RDONLY | O_CLOEXEC));
  StopGracefullyFromNowOn();  // so that Ctrl-C ends the job too
  ChildProcess launcher({.command = command,
                         .descriptors = {{STDIN_FILENO, no_input.get()},
                                         {STDOUT_FILENO, log.get()},
                                         {STDERR_FILENO, log.get()}},
                         .detach_from_terminal = true,
                         .signal_if_orphaned = 0});
  for (WaitTimer timer;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    ThrowIfStopped();
    const std::optional<ChildProcess::Exit> exit = launcher.Poll();
    if (ReadJobRecord(run_dir).value_or(JobRecord()).pid == launcher.pid()) break;
    if (exit) {
      ReplayAndRemoveLog(run_dir, earlier_bytes, folder_existed);
      return exit->status;
    }
    if (timer.Waited() < kSecondsToBegin) continue;
    RecordJob(run_dir, launcher.pid());
    Say("The job is still getting ready");
    break;
  }
  launcher.Disown();
  Say(fmt::format(
      "Detached; follow it with gradwire logs -f {0}, and end it with gradwire stop {0}",
      run_dir.string()));
  PrintWhereResultsAre(run_dir);
  return 0;
}

}  // namespace gradwire
