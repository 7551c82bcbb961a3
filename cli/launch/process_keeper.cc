#include "cli/launch/process_keeper.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <numeric>
#include <tuple>
#include <utility>

#include "cli/launch/job_layout.h"
#include "common/base/console.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/config/job_config.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

// By a signal, whether or not it had the time to tidy up.
bool EndedBySignal(const agent::Exited& exited) { return exited.status() > kExitSignalBase; }

// By a fault of its own or a limit that it has met, as opposed to a signal that somebody has sent.
bool Crashed(const agent::Exited& exited) {
  constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGABRT, SIGILL,
                                  SIGFPE,  SIGSYS, SIGTRAP, SIGXCPU};
  return exited.killer() == agent::Exited::OUT_OF_MEMORY ||
         std::ranges::count(kFaults, exited.signal()) > 0;
}

// The lead sends the others home when the job is done, and when it is stopped.
bool WasDismissed(const agent::Exited& exited) {
  return exited.status() == 0 ||
         exited.last_line().find("ps 0 was stopped by") != std::string::npos;
}

}  // namespace

ProcessKeeper::ProcessKeeper(const JobConfig& job, ProcessOptions options,
                             const ClusterConfig& config, int max_restarts, JobHosts& hosts)
    : job_(job),
      options_(std::move(options)),
      max_restarts_(max_restarts),
      has_hostfile_(!config.hostfile.empty()),
      hosts_(hosts),
      owed_(hosts.size()) {
  options_.credentials.token = NewToken();
  for (int rank = 0; rank < job.servers(); ++rank) {
    processes_.push_back({wire::PS, rank, hosts.HostOfServer(rank), State::kDue});
  }
  for (int rank = 0; rank < std::max(1, MaxWorkers(job)); ++rank) {
    Process& worker = processes_.emplace_back(Process{wire::WORKER, rank});
    if (rank < std::max(1, job.workers())) ++owed_[worker.host = HostOfWorker(config, rank)];
  }
}

void ProcessKeeper::Poll() {
  if (ending_) return;
  for (Process& process : processes_) {
    if (process.state == State::kDue && hosts_.Seek(process.host)) Start(process);
  }
  for (int host = 0; host < hosts_.size(); ++host) StartWorkersOn(host);
  CheckDeadlines();
}

void ProcessKeeper::Start(Process& process) {
  agent::Request request;
  *request.mutable_spawn() = SpawnOf(job_, options_,
                                     {process.role, process.rank, hosts_.NameOf(process.host),
                                      hosts_.FilesOn(process.host), hosts_.ps_hosts()});
  hosts_.Send(process.host, request);
  process.state = State::kRunning;
  process.missed.reset();
}

void ProcessKeeper::StartWorkersOn(int host) {
  // Best is a rank that this host has had, and worst one that an absent host may come back for.
  const auto merit = [&](const Process& place) {
    return std::tuple(place.role == wire::WORKER && place.state == State::kVacant,
                      place.host == host, place.host < 0 || owed_[place.host] == 0);
  };
  for (; owed_[host] > 0; --owed_[host]) {
    Process& place = *std::ranges::max_element(processes_, {}, merit);
    if (!std::get<0>(merit(place)) || !hosts_.Seek(host)) return;
    place.host = host;
    Start(place);
  }
}

void ProcessKeeper::CheckDeadlines() {
  // A moment before ps 0 would give up, since it cannot name the host.
  constexpr double kSecondsAheadOfLead = 0.5;
  const double patience = job_.rejoin_timeout();
  for (Process& server : processes_) {
    if (!server.missed || server.missed->Waited() < patience - kSecondsAheadOfLead) continue;
    const std::string host = hosts_.NameOf(server.host);
    throw JobError(
        "{}{}{} did not come back within {:g} s; go on with --resume, or raise --rejoin_timeout",
        ProcessName(server.role, server.rank), host.empty() ? "" : " on ", host, patience);
  }

  // To a restarted lead the job looks new, so it would wait for --start_timeout.
  if (!has_trained_ || lead_trains_) return;
  if (WorkersAtHand() + WorkersOwed() == 0 && !has_hostfile_) {
    throw JobError("no worker is left for the restarted ps 0; go on with --resume");
  }
  if (reassembling_ && reassembling_->Waited() > patience) {
    throw JobError(
        "the job did not get going within {:g} s of ps 0's restart; go on with --resume, or raise "
        "--rejoin_timeout",
        patience);
  }
}

void ProcessKeeper::OnHostfileChange(const HostfileWatch::Change& change) {
  if (ending_ || job_.servers() == 0) return;
  const int host = hosts_.PlaceOf(change.destination);
  owed_.resize(hosts_.size());
  if (change.added > 0 && hosts_[host] == nullptr && !hosts_.others_reach_servers()) {
    return Say(fmt::format(
        "Leaving {} out, as the job listens on loopback; start it with a higher --max_workers",
        hosts_.NameOf(host)));
  }
  owed_[host] =
      std::max(0, std::min(owed_[host] + change.added, change.slots - WorkersAtHand(host)));
  if (change.added <= 0 || owed_[host] == 0) return;
  Say(fmt::format("The hostfile adds {} on {}{}", Counted(owed_[host], "worker"),
                  hosts_.NameOf(host),
                  WorkersAtHand() + owed_[host] > MaxWorkers(job_)
                      ? fmt::format(", as far as --max_workers {} leaves room", MaxWorkers(job_))
                      : ""));
}

void ProcessKeeper::OnNote(const agent::Note& note) {
  if (ending_) return;
  if (note.kind() == LauncherNote::kAlive) return OnAlive();
  if (note.kind() == LauncherNote::kTraining) {
    has_trained_ = lead_trains_ = true;
    for (Process& process : processes_) {
      if (process.state == State::kRunning) process.missed.reset();
    }
  }
  if (note.kind() != LauncherNote::kLostShard || note.rank() < 1 || note.rank() >= job_.servers())
    return;
  Process& server = processes_[note.rank()];
  if (note.pid() == server.dead_pid) return;
  if (!server.missed) server.missed.emplace();
  agent::Request request;
  request.set_give_up(note.pid());
  hosts_.Send(server.host, request);
}

void ProcessKeeper::OnAlive() {
  // The lead's notes and another process's exit take different ways here.
  constexpr double kSecondsOfDisorder = 0.5;
  if (!reassembling_) reassembling_.emplace();
  std::erase_if(obituaries_, [](Obituary& obituary) {
    const bool due = obituary.age.Waited() > kSecondsOfDisorder;
    if (due) Say(obituary.text);
    return due;
  });
  for (Process& process : processes_) {
    if (process.state != State::kDismissed) continue;
    if (!lead_trains_ || process.dismissed.Waited() > kSecondsOfDisorder) Start(process);
  }
}

void ProcessKeeper::OnExit(int host, const agent::Exited& exited) {
  const auto process = std::ranges::find_if(processes_, [&](const Process& candidate) {
    return ProcessName(candidate.role, candidate.rank) == exited.name();
  });
  if (process == processes_.end()) return;
  process->state = State::kVacant;
  process->dead_pid = exited.pid();
  const Error cause = CauseOf(host, exited);
  if (process == processes_.begin()) return OnLeadExit(exited, cause);
  if (ending_) return;

  if (WasDismissed(exited)) {
    process->state = State::kDismissed;
    process->dismissed.Restart();
  } else if (process->role == wire::WORKER) {
    OnWorkerExit(exited, cause);
  } else if (EndedBySignal(exited)) {
    NoteCrash(*process, exited, cause);
    Restart(*process, cause);
  } else {
    throw Error(cause);
  }
}

void ProcessKeeper::OnLeadExit(const agent::Exited& exited, const Error& cause) {
  const bool killed = exited.signal() != 0;
  const bool may_restart = !ending_ && job_.servers() > 0;
  // A signal to the whole job may reach the lead before the launcher.
  const bool stopped_alone = !killed && EndedBySignal(exited) && may_restart &&
                             restarts_ < max_restarts_ && !IsStop(StopBehind(cause));
  if (!killed && !stopped_alone) {
    lead_status_ = exited.status();
  } else if (exited.summary_status() == "completed") {
    Say(fmt::format("The job had completed when {}", cause.what()));
    lead_status_ = 0;
  } else if (exited.summary_status() == "failed") {
    throw JobError("{}", Printable(exited.summary_error(), 1000));
  } else if (!may_restart) {
    throw Error(cause);
  }
  if (lead_status_) return WindDown();

  NoteCrash(processes_.front(), exited, cause);
  Restart(processes_.front(), cause);
  options_.resume = options_.resume || exited.claimed_run();
  lead_trains_ = false;
  reassembling_.reset();
  // Workers that come back tell it that the job was running. Those that it has sent home cannot.
  const bool sent_home =
      !killed || std::ranges::count(processes_, State::kDismissed, &Process::state) > 0;
  if (has_trained_ && sent_home && WorkersAtHand() < MinWorkers(job_)) {
    job_.set_min_workers(std::max(1, WorkersAtHand()));
  }
}

void ProcessKeeper::OnWorkerExit(const agent::Exited& exited, const Error& cause) {
  if (!has_trained_ && WorkersAtHand() + WorkersOwed() < MinWorkers(job_)) throw Error(cause);
  // One that exits by itself mostly repeats the lead's last words, so see if the lead goes on.
  const std::string text = fmt::format("Not restarting a worker: {}", cause.what());
  if (exited.signal() != 0) return Say(text);
  obituaries_.push_back({text});
}

void ProcessKeeper::OnHostLost(int host, const Error& error) {
  for (Process& process : processes_) {
    if (process.host != host || process.state == State::kVacant) continue;
    const State was = std::exchange(process.state, State::kVacant);
    if (process.role == wire::WORKER) {
      ++owed_[host];
    } else if (was == State::kDue) {
      process.state = State::kDue;
    } else if (!ending_ && host != kLeadHost) {
      if (!process.missed) process.missed.emplace();
      Restart(process,
              JobError("{} is gone: {}", ProcessName(process.role, process.rank), error.what()));
    }
  }
  if (host == kLeadHost) throw Error(error);
  if (ending_) return;
  if (!has_trained_ && WorkersAtHand() + WorkersOwed() - owed_[host] < MinWorkers(job_)) {
    throw Error(error);
  }
  Say(fmt::format("Going on without {} until it answers again: {}", hosts_.NameOf(host),
                  error.what()));
}

void ProcessKeeper::NoteCrash(Process& server, const agent::Exited& exited, const Error& cause) {
  if (!Crashed(exited) || server.crashes.insert(exited.signal()).second) return;
  throw JobError("{} for the second time, so restarts do not help; {}, and go on with --resume",
                 cause.what(),
                 exited.killer() == agent::Exited::OUT_OF_MEMORY
                     ? "give the job more memory or more --servers"
                     : "look at its log and at the limits that ulimit -a shows");
}

void ProcessKeeper::Restart(Process& server, const Error& cause) {
  if (max_restarts_ == 0) throw Error(cause);
  if (restarts_ == max_restarts_) {
    throw JobError("after {}, all that --max_restarts allows, {}", Counted(restarts_, "restart"),
                   cause.what());
  }
  Say(fmt::format("Restart {} of at most {}: {}", ++restarts_, max_restarts_, cause.what()));
  server.state = State::kDue;
}

Error ProcessKeeper::CauseOf(int host, const agent::Exited& exited) const {
  const std::string name = hosts_.NameOf(host);
  const std::string process =
      fmt::format("{} (pid {}{}{})", exited.name(), exited.pid(), name.empty() ? "" : " on ", name);
  if (exited.killer() == agent::Exited::FROZEN) {
    return JobError("{} has been silent for {:g} s", process, job_.worker_timeout());
  }
  if (exited.killer() == agent::Exited::GIVEN_UP) {
    return JobError("{} has left or been silent, and ps 0 has given it up", process);
  }
  if (exited.killer() == agent::Exited::OUT_OF_MEMORY) {
    return JobError("{} was killed by SIGKILL as memory ran out", process);
  }
  if (exited.signal() != 0) {
    return JobError(
        "{} was killed by {}{}", process, SignalName(exited.signal()),
        exited.signal() == SIGKILL ? "; if nobody sent that, the host ran out of memory" : "");
  }
  if (EndedBySignal(exited)) {
    return JobError("{} was stopped by {}", process, SignalName(exited.status() - kExitSignalBase));
  }
  return JobError("{} exited with status {}: {}", process, exited.status(),
                  Printable(exited.last_line(), 1000));
}

bool ProcessKeeper::any_runs() const {
  return std::ranges::count(processes_, State::kRunning, &Process::state) > 0;
}

int ProcessKeeper::WorkersAtHand(std::optional<int> host) const {
  return static_cast<int>(std::ranges::count_if(processes_, [&](const Process& process) {
    return process.role == wire::WORKER && process.state != State::kVacant &&
           host.value_or(process.host) == process.host;
  }));
}

int ProcessKeeper::WorkersOwed() const { return std::accumulate(owed_.begin(), owed_.end(), 0); }

}  // namespace gradwire
