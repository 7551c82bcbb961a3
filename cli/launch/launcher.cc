#include "cli/launch/launcher.h"

#include <chrono>
#include <csignal>
#include <thread>
#include <utility>

#include "cli/agent/channel.h"
#include "cli/agent/mirror_writer.h"
#include "cli/jobs/job_record.h"
#include "cli/launch/job_layout.h"
#include "cli/launch/process_keeper.h"
#include "common/base/clock.h"
#include "common/base/console.h"
#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/telemetry/run_recorder.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

constexpr double kSecondsForLeadToStop = 4;  // after the last sign of a save
constexpr double kSecondsForOthersToEnd = 5;

// Watches a running job. The lead speaks to the user and writes the summary, so whatever ends the
// job elsewhere is passed to it; the launcher speaks of the end only if the lead cannot.
class Launcher {
 public:
  Launcher(JobHosts& hosts, ProcessKeeper& keeper, HostfileWatch& hostfile,
           const ProcessOptions& options, double stall_timeout)
      : hosts_(hosts),
        keeper_(keeper),
        hostfile_(hostfile),
        run_(options.run_dir),
        lead_is_remote_(!hosts[kLeadHost]->local()),
        lead_run_dir_(hosts[kLeadHost]->facts().run_dir()),
        mirror_(options.run_dir, lead_is_remote_ && !options.resume, stall_timeout) {
    if (lead_is_remote_ && options.resume) SendRunToLead();
  }

  int Run() {
    do {
      Watch();
    } while (!keeper_.lead_status() &&
             !(trouble_ && (!keeper_.lead_runs() || stopping_.Waited() > kSecondsForLeadToStop)));
    const std::optional<int> status = keeper_.lead_status();
    for (WaitTimer timer;
         status == 0 && keeper_.any_runs() && timer.Waited() < kSecondsForOthersToEnd;) {
      Watch();
    }
    const bool whole = Gather();
    if (!whole && (model_made_ || (checkpoint_made_ && mirror_.broken()))) {
      Say(fmt::format("The run's files, with its {}, remain in {} on {}",
                      model_made_ ? "model" : "newest checkpoint", Printable(lead_run_dir_),
                      hosts_.NameOf(kLeadHost)));
    }

    if (MirrorTarget* target = mirror_.idle_target(); trouble_ && target != nullptr) {
      target->DropPartialFiles();  // which may leave room for the summary
      if (target->claimed()) ErrorFrom([&] { SummarizeForLead(*trouble_); });
    }
    if (status.value_or(0) != 0) return status.value_or(0);
    if (trouble_ && (!status || !IsStop(*trouble_) || !whole)) throw Error(*trouble_);
    PrintWhereResultsAre(run_.path());
    return 0;
  }

 private:
  void SendRunToLead() {
    mirror_.idle_target()->Lock();  // nothing has been queued yet
    Host& host = *hosts_[kLeadHost];
    Say(fmt::format("Copying the run to {}", host.name()));
    agent::Request request;
    SendRunToResume(run_, [&](agent::FilePart part) {
      *request.mutable_restore() = std::move(part);
      host.Send(request);
      host.NextEvent();  // throws if the copy has failed
    });
    request.mutable_clock();
    host.Ask(request);  // as does this, for the last parts
  }

  // Unless the lead's own summary is here already, or the run is another process's.
  void SummarizeForLead(const Error& error) const {
    std::optional<RunLock> lock;
    if (!lead_is_remote_ && exists(run_.metrics())) lock.emplace(run_);
    SummarizeAbandonedRun(run_.path(), error);
  }

  void Watch() {
    Try(ThrowIfStopped);
    Try([&] { mirror_.ThrowIfFailed(); });
    if (TakeSaveRequest()) {
      agent::Request request;
      request.mutable_save();
      hosts_.Send(kLeadHost, request);
    }
    Try([&] {
      for (const HostfileWatch::Change& change : hostfile_.Poll()) keeper_.OnHostfileChange(change);
      keeper_.Poll();
    });
    bool heard = false;
    for (int host = 0; host < hosts_.size(); ++host) heard |= Hear(host, 0);
    if (!heard) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (SuspensionRequested()) Suspend();
  }

  // Handles the host's next event. Returns false if none came within `seconds`.
  bool Hear(int host, double seconds) {
    std::optional<agent::Event> event;
    if (hosts_[host] == nullptr) return false;
    if (const auto error = ErrorFrom([&] { event = hosts_[host]->NextEvent(seconds); })) {
      hosts_.Drop(host);
      Try([&] { keeper_.OnHostLost(host, *error); });
    }
    if (event) Try([&] { OnEvent(host, *event); });
    return event.has_value();
  }

  void OnEvent(int host, const agent::Event& event) {
    if (event.has_file_part()) OnFilePart(host, event.file_part());
    if (!event.lead_stderr().empty()) RelayToStderr(event.lead_stderr());
    if (!event.lead_stdout().empty()) PrintJobResult(event.lead_stdout());
    if (event.has_reply()) gathered_ = true;
    if (event.has_lead_note()) {
      const agent::Note& note = event.lead_note();
      if (note.kind() == LauncherNote::kSaving || note.kind() == LauncherNote::kBusy) BePatient();
      // The lead has found nothing wrong with the job, and has made the run its own.
      if (!std::exchange(recorded_, true)) RecordJob(run_.path(), getpid());
      keeper_.OnNote(note);
    }
    if (!event.has_exited()) return;
    Try(ThrowIfStopped);  // a signal to the whole job is no reason to restart anything
    keeper_.OnExit(host, event.exited());
  }

  void OnFilePart(int host, const agent::FilePart& part) {
    constexpr uint64_t kBytesWorthAWord = 4 << 20;
    const bool checkpoint = IsCheckpointName(part.name());
    model_made_ |= part.name() == RunDirectory("").model();
    checkpoint_made_ |= checkpoint;
    if (part.offset() == 0 && part.file_size() >= kBytesWorthAWord &&
        (!checkpoint || trouble_ || keeper_.lead_status())) {
      Say(fmt::format("Fetching {} ({}) from {}", Printable(part.name()),
                      BytesText(static_cast<double>(part.file_size())), hosts_.NameOf(host)));
    }
    mirror_.Add(part);
    if (checkpoint && !mirror_.broken()) BePatient();
  }

  // A stop waits for as long as a checkpoint is on its way.
  void BePatient() {
    stopping_.Restart();
    PostponeStop();
  }

  void Try(const std::function<void()>& work) {
    if (const std::optional<Error> error = ErrorFrom(work)) OnTrouble(*error);
  }

  void OnTrouble(const Error& error) {
    if (trouble_) return;
    trouble_ = error;
    stopping_.Restart();
    keeper_.WindDown();
    agent::Request request;
    *request.mutable_stop_lead() = ToWire(error);
    hosts_.Send(kLeadHost, request);
  }

  // Ends whatever still runs, and takes the last of every host's files. Returns whether all of the
  // lead's came.
  bool Gather() {
    agent::Request request;
    request.mutable_finish();
    hosts_.SendToAll(request);
    stopping_.Restart();
    constexpr double kSecondsOfLeadsSilence = 60;
    const bool sent = GatherFrom(kLeadHost, kSecondsOfLeadsSilence);

    constexpr double kSecondsOfOthersSilence = 3;  // they have only logs
    for (int host = kLeadHost + 1; host < hosts_.size(); ++host) {
      if (!GatherFrom(host, kSecondsOfOthersSilence)) hosts_.Drop(host);
    }
    Try([&] { mirror_.Drain(); });

    if (mirror_.broken() && checkpoint_made_) {
      request.mutable_keep_files();
      hosts_.Send(kLeadHost, request);
    }
    if (!sent || mirror_.broken()) {
      OnTrouble(JobError("{} did not send the run's last files", hosts_.NameOf(kLeadHost)));
      return false;
    }
    request.mutable_all_received();
    hosts_.SendToAll(request);
    return true;
  }

  bool GatherFrom(int host, double seconds_of_silence) {
    // After a failure or a stop, files are not worth a long wait for a host that may be the cause.
    constexpr double kSecondsAfterTrouble = 2;
    gathered_ = false;
    for (WaitTimer silence;
         !gathered_ && hosts_[host] != nullptr && silence.Waited() < seconds_of_silence;) {
      const bool heard = Hear(host, 0.2);
      if (heard) silence.Restart();
      Try(ThrowIfStopped);
      const bool cut_short = keeper_.lead_status() != 0 || (trouble_ && IsStop(*trouble_));
      if (cut_short && stopping_.Waited() > kSecondsAfterTrouble && (!heard || host == kLeadHost))
        break;
    }
    return gathered_;
  }

  void Suspend() {
    const auto signal_all = [&](int signal) {
      agent::Request request;
      request.set_signal_all(signal);
      hosts_.SendToAll(request);
    };
    signal_all(SIGSTOP);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // for ssh to take the request
    const double suspended_at = Now();
    raise(SIGSTOP);
    signal_all(SIGCONT);
    if (lead_is_remote_ && Now() - suspended_at > Channel::kSecondsOfSilence) {
      OnTrouble(
          JobError("{} ended the job, as it was suspended for over {:g} s; go on with --resume",
                   hosts_.NameOf(kLeadHost), Channel::kSecondsOfSilence));
    }
  }

  JobHosts& hosts_;
  ProcessKeeper& keeper_;
  HostfileWatch& hostfile_;
  const RunDirectory run_;
  const bool lead_is_remote_;
  const std::string lead_run_dir_;
  MirrorWriter mirror_;
  bool recorded_ = false;
  bool gathered_ = false;
  bool model_made_ = false;  // on another host
  bool checkpoint_made_ = false;
  std::optional<Error> trouble_;
  WaitTimer stopping_;
};

}  // namespace

int LaunchJob(JobConfig job, const ProcessOptions& options, ClusterConfig config,
              int max_restarts) {
  if (options.resume) {
    // Whoever writes the run takes the lock again; this refuses before any host is troubled.
    const RunLock lock((RunDirectory(options.run_dir)));
  }
  HostfileWatch hostfile(config);
  DropIdleHosts(job, config);
  JobHosts hosts(job, config, options.run_dir);
  hosts.Assemble();
  ProcessKeeper keeper(job, options, config, max_restarts, hosts);
  Launcher launcher(hosts, keeper, hostfile, options, job.stall_timeout());
  StopGracefullyFromNowOn();
  CatchSuspension();
  return launcher.Run();
}

}  // namespace gradwire
