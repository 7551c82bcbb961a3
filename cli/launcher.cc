#include "cli/launcher.h"

#include <chrono>
#include <csignal>
#include <thread>

#include "cli/agent/channel.h"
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
    const bool whole = Gather();
    if (!whole && model_made_) {
      Say(fmt::format("The run's files, with its model, remain in {} on {}",
                      Printable(cluster_[kLeadHost].facts().run_dir()),
                      cluster_[kLeadHost].name()));
    }

    // Unless the lead's own summary is here already.
    if (trouble_ && mirror_.claimed())
      ErrorFrom([&] { SummarizeAbandonedRun(run_dir_, *trouble_); });
    if (lead_status_.value_or(0) != 0) return lead_status_.value_or(0);
    if (trouble_ && (!lead_status_ || !IsStop(*trouble_) || !whole)) throw Error(*trouble_);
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
    if (event.has_file_part()) OnFilePart(host, event.file_part());
    if (!event.lead_stderr().empty()) RelayToStderr(event.lead_stderr());
    if (!event.lead_stdout().empty()) PrintResult(event.lead_stdout());
    if (event.has_reply()) gathered_ = true;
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

  void OnFilePart(int host, const agent::FilePart& part) {
    constexpr uint64_t kBytesWorthAWord = 4 << 20;
    model_made_ |= part.name() == RunDirectory("").model();
    if (part.offset() == 0 && part.file_size() >= kBytesWorthAWord) {
      Say(fmt::format("Fetching {} ({}) from {}", Printable(part.name()),
                      BytesText(static_cast<double>(part.file_size())), cluster_[host].name()));
    }
    mirror_.Write(part);
  }

  void OnTrouble(const Error& error) {
    if (trouble_) return;
    trouble_ = error;
    stopping_.Restart();
    agent::Request request;
    *request.mutable_stop_lead() = ToWire(error);
    cluster_[kLeadHost].Send(request);
  }

  // Ends whatever still runs, and takes the last of every host's files. Returns whether all came.
  bool Gather() {
    // After a failure or a stop, files are not worth a long wait for a host that may be the cause.
    constexpr double kSecondsAfterTrouble = 2;
    constexpr double kSecondsOfSilence = 60;
    agent::Request request;
    request.mutable_finish();
    for (int host = 0; host < cluster_.size(); ++host) cluster_[host].Send(request);
    request.mutable_all_received();
    stopping_.Restart();
    bool whole = true;
    for (int host = 0; host < cluster_.size(); ++host) {
      gathered_ = false;
      for (WaitTimer silence; !gathered_ && !lost_[host] && silence.Waited() < kSecondsOfSilence;) {
        if (Hear(host, 0.2)) silence.Restart();
        if (const std::optional<Error> stop = ErrorFrom(ThrowIfStopped)) OnTrouble(*stop);
        const bool cut_short = lead_status_ != 0 || (trouble_ && IsStop(*trouble_));
        if (cut_short && stopping_.Waited() > kSecondsAfterTrouble) break;
      }
      if (!gathered_)
        OnTrouble(JobError("{} did not send the run's last files", cluster_[host].name()));
      whole = whole && gathered_ && !mirror_.broken();
      if (whole) cluster_[host].Send(request);
    }
    mirror_.DropPartialFiles();  // which may leave room for the summary
    return whole;
  }

  void Suspend() {
    const auto signal_all = [&](int signal) {
      agent::Request request;
      request.set_signal_all(signal);
      for (int host = 0; host < cluster_.size(); ++host) cluster_[host].Send(request);
    };
    signal_all(SIGSTOP);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // for ssh to take the request
    const double suspended_at = Now();
    raise(SIGSTOP);
    signal_all(SIGCONT);
    if (!cluster_.all_local() && Now() - suspended_at > Channel::kSecondsOfSilence) {
      OnTrouble(JobError(
          "the other hosts ended the job, as it was suspended for over {:g} s; start it again",
          Channel::kSecondsOfSilence));
    }
  }

  Cluster& cluster_;
  const std::filesystem::path run_dir_;
  MirrorTarget mirror_;
  std::vector<bool> lost_;  // by host
  std::string lead_name_;
  int64_t running_ = 0;
  bool gathered_ = false;
  std::optional<int> lead_status_;  // if it ended by itself, and so has spoken
  bool lead_gone_ = false;
  bool model_made_ = false;  // on another host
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
