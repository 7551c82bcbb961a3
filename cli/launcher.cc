#include "cli/launcher.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

#include "cli/child_process.h"
#include "common/base/clock.h"
#include "common/base/host.h"
#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/config/job_flags.h"
#include "common/telemetry/run_recorder.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

constexpr int kListenerDescriptor = 3;
constexpr int kLauncherDescriptor = 4;
constexpr double kSecondsForLeadToStop = 4;

// A process other than shard 0. It keeps its own log; its stderr matters only if it fails.
struct Follower {
  std::string name;
  ChildProcess process;
  FileDescriptor output;
  std::string last_output;

  void ReadOutput() {
    constexpr size_t kKept = 4096;
    std::array<char, kKept> bytes{};
    for (ssize_t size = 0; (size = read(output.get(), bytes.data(), bytes.size())) > 0;) {
      last_output.append(bytes.data(), size);
      last_output.erase(0, last_output.size() - std::min(kKept, last_output.size()));
    }
  }

  std::string LastLine() const {
    const std::string text = last_output.substr(0, last_output.find_last_not_of('\n') + 1);
    return Printable(text.substr(text.rfind('\n') + 1), 1000);
  }
};

Error Killed(const std::string& name, const ChildProcess& process, int signal) {
  return JobError("{} (pid {}) was killed by {}{}", name, process.pid(), SignalName(signal),
                  signal == SIGKILL ? "; if nobody sent that, the host ran out of memory" : "");
}

class Launcher {
 public:
  Launcher(const JobConfig& job, const ProcessOptions& options) {
    // Opened here and handed down, so that nobody else can take a port in between.
    std::vector<FileDescriptor> listeners;
    std::string ps_hosts;
    for (int rank = 0; rank < job.servers(); ++rank) {
      listeners.push_back(ListenOn({"127.0.0.1", 0}));
      ps_hosts += fmt::format("{}127.0.0.1:{}", rank > 0 ? "," : "", PortOf(listeners.back()));
    }
    const std::string token = NewToken();
    const auto options_for = [&](wire::Role role, int rank) {
      ChildProcess::Options child{
          .command = {SiblingProgram(role == wire::PS ? "gradwire-ps" : "gradwire-worker"),
                      "--ps_hosts=" + ps_hosts, fmt::format("--task_index={}", rank),
                      "--run_dir=" + options.run_dir.string(),
                      fmt::format("--start_timeout={}", options.start_timeout)},
          .environment = {{kTokenVariable, token}}};
      // OpenMP's idle threads spin, on cores that a crowded host needs for the others.
      if (job.workers() * job.threads() > UsableCores()) {
        child.environment["OMP_WAIT_POLICY"] = "passive";
      }
      if (role == wire::PS) {
        child.command.push_back(fmt::format("--listen_fd={}", kListenerDescriptor));
        child.descriptors[kListenerDescriptor] = listeners[rank].get();
      }
      return child;
    };

    StartLead(options_for(wire::PS, 0), job, options.progress);
    for (int rank = 1; rank < job.servers(); ++rank) {
      StartFollower(ProcessName(wire::PS, rank), options_for(wire::PS, rank));
    }
    for (int rank = 0; rank < job.workers(); ++rank) {
      StartFollower(ProcessName(wire::WORKER, rank), options_for(wire::WORKER, rank));
    }
  }

  int Run() {
    while (!lead_->Poll()) {
      Pause();
      if (!stop_) {
        stop_ = ErrorFrom([&] {
          ThrowIfStopped();
          ThrowIfFollowerFailed();
        });
        if (stop_) AskLeadToStop(*stop_);
      } else if (stopping_.Waited() > kSecondsForLeadToStop) {
        throw Error(*stop_);
      }
    }
    const ChildProcess::Exit exit = *lead_->Poll();
    if (exit.signal != 0) throw Killed("ps 0", *lead_, exit.signal);
    if (exit.status == 0) AwaitFollowers();
    return exit.status;
  }

 private:
  void StartLead(ChildProcess::Options child, const JobConfig& job, ProgressStyle progress) {
    Pipe pipe;
    for (std::string& argument : ToArguments(job)) child.command.push_back(std::move(argument));
    child.command.push_back(fmt::format("--progress={}", ProgressFlagValue(progress)));
    child.command.push_back(fmt::format("--launcher_fd={}", kLauncherDescriptor));
    child.descriptors[kLauncherDescriptor] = pipe.read_end.get();
    child.signal_if_orphaned = SIGTERM;  // so that it writes the summary
    lead_.emplace(child);
    to_lead_ = std::move(pipe.write_end);
  }

  void StartFollower(const std::string& name, ChildProcess::Options child) {
    Pipe pipe;
    fcntl(pipe.read_end.get(), F_SETFL, O_NONBLOCK);
    child.descriptors[STDERR_FILENO] = pipe.write_end.get();
    followers_.push_back({name, ChildProcess(child), std::move(pipe.read_end)});
  }

  void Pause() {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    for (Follower& follower : followers_) follower.ReadOutput();
    if (!SuspensionRequested()) return;
    SignalAll(SIGSTOP);
    raise(SIGSTOP);
    SignalAll(SIGCONT);
  }

  void SignalAll(int signal) {
    lead_->Signal(signal);
    for (Follower& follower : followers_) follower.process.Signal(signal);
  }

  // Shard 0 cannot know how a process died, nor of one that died before it said hello.
  void ThrowIfFollowerFailed() {
    for (Follower& follower : followers_) {
      const std::optional<ChildProcess::Exit> exit = follower.process.Poll();
      if (!exit || exit->status == 0) continue;
      if (exit->signal != 0) throw Killed(follower.name, follower.process, exit->signal);
      follower.ReadOutput();
      throw JobError("{} exited with status {}: {}", follower.name, exit->status,
                     follower.LastLine());
    }
  }

  void AskLeadToStop(const Error& error) {
    const std::string line = fmt::format("{} {}\n", error.exit_status(), error.what());
    // It fails only if shard 0 has gone already.
    std::ignore = write(to_lead_.get(), line.data(), line.size());
    stopping_.Restart();
  }

  void AwaitFollowers() {
    const auto runs = [](Follower& follower) { return !follower.process.Poll(); };
    for (WaitTimer timer; timer.Waited() < kStopGraceSeconds; Pause()) {
      if (std::none_of(followers_.begin(), followers_.end(), runs)) break;
    }
    ThrowIfFollowerFailed();
  }

  std::vector<Follower> followers_;
  FileDescriptor to_lead_;
  std::optional<ChildProcess> lead_;
  std::optional<Error> stop_;
  WaitTimer stopping_;
};

}  // namespace

int LaunchJob(const JobConfig& job, const ProcessOptions& options) {
  StopGracefullyFromNowOn();
  CatchSuspension();
  try {
    return Launcher(job, options).Run();
  } catch (const Error& error) {
    ErrorFrom(
        [&] { SummarizeAbandonedRun(options.run_dir, error); });  // `error` is the one to tell
    throw;
  }
}

}  // namespace gradwire
