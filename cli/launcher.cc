#include "cli/launcher.h"

#include <chrono>
#include <csignal>
#include <thread>

#include "cli/agent/run_mirror.h"
#include "cli/job_layout.h"
#include "common/base/clock.h"
#include "common/base/console.h"
#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/telemetry/run_recorder.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

constexpr double kSecondsForLeadToStop = 4;
constexpr double kSecondsForOthersToEnd = 5;

Error ExitError(const agent::Exited& exited, const Host& host) {
  const std::string process = fmt::format("{} (pid {}{}{})", exited.name(), exited.pid(),
                                          host.name().empty() ? "" : " on ", host.name());
  if (exited.signal() == 0) {
    return JobError("{} exited with status {}: {}", process, exited.status(),
                    Printable(exited.last_line(), 1000));
  }
  return JobError(
      "{} was killed by {}{}", process, SignalName(exited.signal()),
      exited.signal() == SIGKILL ? "; if nobody sent that, the host ran out of memory" : "");
}

// Watches a running job. The lead speaks to the user and writes the summary, so whatever goes wrong
// elsewhere is passed to it; the launcher speaks only if the lead cannot.
class Launcher {
 public:
  Launcher(Cluster& cluster, const std::filesystem::path& run_dir)
      : cluster_(cluster),
        run_dir_(run_dir),
        mirror_(run_dir, !cluster[kLeadHost].local()),
        lost_(cluster.size()) {}

  int Run(const std::vector<PlacedProcess>& processes) {
    for (const PlacedProcess& process : processes) {
      agent::Request request;
      *request.mutable_spawn() = process.spawn;
      cluster_[process.host].Send(request);
    }
    lead_name_ = processes.front().spawn.name();
    running_ = std::ssize(processes);

    while (!lead_status_ &&
           !(trouble_ && (lead_gone_ || stopping_.Waited() > kSecondsForLeadToStop))) {
      Watch();
    }
    for (WaitTimer timer;
         lead_status_ == 0 && running_ > 0 && timer.Waited() < kSecondsForOthersToEnd;) {
      Watch();
    }
    Gather();

    if (lead_status_.value_or(0) != 0) return lead_status_.value_or(0);
    if (trouble_ && (!lead_status_ || !IsStop(*trouble_))) {
      if (mirror_.claimed()) ErrorFrom([&] { SummarizeAbandonedRun(run_dir_, *trouble_); });
      throw Error(*trouble_);
    }
    PrintWhereResultsAre(run_dir_);
    return 0;
  }

 private:
  void Watch() {
    bool heard = false;
    for (int host = 0; host < cluster_.size(); ++host) heard |= Hear(host, 0);
    if (!heard) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (const std::optional<Error> stop = ErrorFrom(ThrowIfStopped)) OnTrouble(*stop);
    if (SuspensionRequested()) Suspend();
  }

  // Handles the host's next event. Returns false if none came within `seconds`.
  bool Hear(int host, double seconds) {
    std::optional<agent::Event> event;
    if (lost_[host]) return false;
    if (const auto error = ErrorFrom([&] { event = cluster_[host].NextEvent(seconds); })) {
      lost_[host] = true;
      lead_gone_ |= host == kLeadHost;
      OnTrouble(*error);
    }
    if (!event) return false;
    if (const auto error = ErrorFrom([&] { OnEvent(host, *event); })) OnTrouble(*error);
    return true;
  }

  void OnEvent(int host, const agent::Event& event) {
    if (event.has_file_part()) mirror_.Write(event.file_part());
    if (!event.lead_stderr().empty()) RelayToStderr(event.lead_stderr());
    if (!event.lead_stdout().empty()) PrintResult(event.lead_stdout());
    if (event.has_reply()) ++gathered_;
    if (!event.has_exited()) return;

    const agent::Exited& exited = event.exited();
    --running_;
    if (exited.name() == lead_name_ && exited.signal() == 0) {
      lead_status_ = exited.status();
    } else if (exited.name() == lead_name_) {
      lead_gone_ = true;
      trouble_ = ExitError(exited, cluster_[host]);  // the cause of any that came a moment before
    } else if (exited.status() != 0) {
      // Shard 0 cannot know how a process died, nor of one that died before it said hello.
      OnTrouble(ExitError(exited, cluster_[host]));
    }
  }

  void OnTrouble(const Error& error) {
    if (trouble_) return;
    trouble_ = error;
    stopping_.Restart();
    agent::Request request;
    *request.mutable_stop_lead() = ToWire(error);
    cluster_[kLeadHost].Send(request);
  }

  // Ends whatever still runs, and takes the last of every host's files.
  void Gather() {
    agent::Request request;
    request.mutable_finish();
    for (int host = 0; host < cluster_.size(); ++host) cluster_[host].Send(request);
    // After a failure, logs are not worth a long wait for a host that may be its cause.
    const double patience = lead_status_ == 0 ? 60 : 2;
    for (int host = 0; host < cluster_.size(); ++host) {
      WaitTimer silence;
      for (gathered_ = 0; gathered_ == 0 && !lost_[host] && silence.Waited() < patience;) {
        if (Hear(host, 0.2)) silence.Restart();
      }
      if (gathered_ == 0)
        OnTrouble(JobError("{} did not send the run's last files", cluster_[host].name()));
    }
  }

  void Suspend() {
    const auto signal_all = [&](int signal) {
      agent::Request request;
      request.set_signal_all(signal);
      for (int host = 0; host < cluster_.size(); ++host) cluster_[host].Send(request);
    };
    signal_all(SIGSTOP);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // for ssh to take the request
    raise(SIGSTOP);
    signal_all(SIGCONT);
  }

  Cluster& cluster_;
  const std::filesystem::path run_dir_;
  MirrorTarget mirror_;
  std::vector<bool> lost_;  // by host
  std::string lead_name_;
  int64_t running_ = 0;
  int gathered_ = 0;
  std::optional<int> lead_status_;  // if it ended by itself, and so has spoken
  bool lead_gone_ = false;
  std::optional<Error> trouble_;
  WaitTimer stopping_;
};

}  // namespace

int LaunchJob(const JobConfig& job, const ProcessOptions& options, const ClusterConfig& config) {
  Cluster cluster(config, options.run_dir);
  const std::vector<PlacedProcess> processes = LayOutJob(job, options, config, cluster);
  StopGracefullyFromNowOn();
  CatchSuspension();
  return Launcher(cluster, options.run_dir).Run(processes);
}

}  // namespace gradwire
