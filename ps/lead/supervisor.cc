#include "ps/lead/supervisor.h"

#include <algorithm>
#include <set>
#include <utility>

#include <glog/logging.h>

#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/config/job_config.h"
#include "common/control/control_client.h"
#include "common/wire/conversions.h"

namespace gradwire {

using State = Roster::State;

Supervisor::Supervisor(Socket& socket, RunRecorder& recorder, wire::JobSpec& job,
                       int64_t first_step, const ProcessOptions& options,
                       std::function<void(int, bool)> on_worker)
    : socket_(socket),
      recorder_(recorder),
      job_(job),
      first_step_(first_step),
      options_(options),
      on_worker_(std::move(on_worker)),
      recovering_(recorder.has_trained()),
      roster_(job.config().servers(), MaxWorkers(job.config()), recorder.run_id()),
      beat_(kBeatSeconds) {}

bool Supervisor::OnMessage(Message& message) {
  const wire::Header& header = message.header;
  if (!header.has_hello() && !header.has_beat() && !header.has_abort()) return false;
  Roster::Member* member = roster_.ByControl(message.route);
  if (member == nullptr && header.has_hello() && std::ssize(applicants_) < kMaxWorkers) {
    Applicant applicant{std::move(message)};
    if (!Consider(applicant)) applicants_.push_back(std::move(applicant));
    return true;
  }
  if (member == nullptr) return true;

  member->silence.Restart();
  if (header.has_abort()) OnAbort(*member, FromWire(header.abort()));
  if (header.beat().save()) RequestSave();
  // Until its welcome a worker's rank may still change.
  if (header.has_beat() && member->state != State::kArrived) {
    recorder_.OnSample(member->id(), header.beat().sample());
  }
  return true;
}

bool Supervisor::Consider(Applicant& applicant) {
  const Route& route = applicant.hello.route;
  const wire::Hello& hello = applicant.hello.header.hello();
  if (roster_.ByControl(route) != nullptr) return true;
  wire::Header header;
  try {
    Roster::Member& member = roster_.Admit(applicant.hello);
    LOG(INFO) << member.Describe() << " has come";
    if (member.role == wire::PS) Welcome(member);
  } catch (const Error& refusal) {
    // A heartbeat from just before a death may come in behind the replacement's hello.
    if (roster_.MayComeFree(hello, applicant.waiting.Waited() - kBeatSeconds)) {
      header.mutable_beat()->set_waiting_for("a place that another process holds");
      return !socket_.SendTo(route, header);
    }
    Say(fmt::format("Turned away pid {} on {} and told it: {}", hello.pid(),
                    Printable(hello.host()), refusal.what()));
    *header.mutable_abort() = ToWire(refusal);
    socket_.SendTo(route, header);
  }
  MoveTowardsStart();
  return true;
}

void Supervisor::Welcome(Roster::Member& member) {
  member.state = State::kWelcomed;
  member.ticket = ++tickets_;
  wire::Header header;
  wire::Welcome& welcome = *header.mutable_welcome();
  welcome.set_rank(member.rank);
  welcome.set_ticket(member.ticket);
  welcome.set_run_id(recorder_.run_id());
  welcome.set_first_step(first_step_);
  *welcome.mutable_job() = job_;
  if (member.role == wire::WORKER) {
    const std::string& own = member.hello.device();
    roster_.AssignDevice(member, own.empty() ? DeviceOfWorker(job_.config(), member.rank) : own);
    welcome.set_device(member.device);
    welcome.set_device_turn(member.device_turn);
  }
  socket_.SendTo(member.control, header);
  beat_ = PeriodicTimer(kBeatSeconds);  // at once, so that even the shortest job is sampled
}

// A job that has been running has its workers already, however few are left.
int Supervisor::Quorum() {
  const auto is_back = [](const Roster::Member& m) { return m.present() && m.hello.run_id() != 0; };
  const bool was_running =
      recovering_ || (options_.resume && std::ranges::any_of(roster_.workers(), is_back));
  return was_running ? 1 : MinWorkers(job_.config());
}

// Workers wait for each other because their thread count depends on who shares a host, and for the
// shards because they watch every shard from the welcome on.
void Supervisor::MoveTowardsStart() {
  constexpr double kSecondsForTheRestToCome = 1;
  const std::span<Roster::Member> shards = roster_.followers();
  const std::span<Roster::Member> workers = roster_.workers();
  const int come = Roster::Count(State::kArrived, workers);
  if (!gathered_) {
    if (Roster::Count(State::kReady, shards) < std::ssize(shards) || come < Quorum()) return;
    if (!since_quorum_) since_quorum_.emplace();
    if (!job_.config().has_threads()) {
      if (come < job_.config().workers() && since_quorum_->Waited() < kSecondsForTheRestToCome)
        return;
      job_.mutable_config()->set_threads(roster_.FairThreads());
    }
    gathered_ = true;
    if (recovering_) starting_.Restart();
  }
  for (Roster::Member& worker : workers) {
    if (worker.state == State::kArrived) Welcome(worker);
  }

  const int ready = Roster::Count(State::kReady, workers);
  if (started_ || ready == 0 || ready < std::min(come, Quorum())) return;
  started_ = true;
  TellLauncher({LauncherNote::kTraining});
  for (const Roster::Member& worker : workers) {
    if (worker.state == State::kReady) on_worker_(worker.rank, /*present=*/true);
  }
}

Roster::Member* Supervisor::SenderOf(const wire::Header& header) {
  const bool worker = header.has_request() || header.has_report() || header.has_strip();
  Roster::Member* member = roster_.ByRank(worker ? wire::WORKER : wire::PS, header.rank());
  const bool welcome =
      member != nullptr && member->state >= State::kWelcomed && member->ticket == header.ticket();
  return welcome ? member : nullptr;
}

void Supervisor::OnReady(Roster::Member& member, const Route& data) {
  if (member.state == State::kReady) return;
  member.state = State::kReady;
  member.data = data;
  if (!started_) return MoveTowardsStart();
  recorder_.OnEvent("join", member.Describe() +
                                (member.hello.run_id() != 0 ? " has joined again" : " has joined"));
  on_worker_(member.rank, /*present=*/true);
}

// What one worker cannot compute, no other can. But a job that runs does not end for a newcomer
// that fails to get ready.
void Supervisor::OnAbort(Roster::Member& member, const Error& error) {
  if (IsStop(error)) {
    return OnGone(member, member.role == wire::PS ? "loss" : "leave",
                  fmt::format("was {}", error.what()));
  }
  const bool newcomer =
      member.state == State::kArrived || (member.state == State::kWelcomed &&
                                          member.role == wire::WORKER && (started_ || recovering_));
  if (newcomer) return OnGone(member, "loss", fmt::format("could not take part: {}", error.what()));
  member.state = State::kAbsent;
  throw error.WithPrefix(member.Describe() + ": ");
}

void Supervisor::OnGone(Roster::Member& member, const char* kind, const std::string& how) {
  const State was = std::exchange(member.state, State::kAbsent);
  if (was == State::kArrived) return Say(member.Describe() + " has left before the start");
  last_to_go_ = fmt::format("{} {}", member.Describe(), how);
  recorder_.OnEvent(kind, last_to_go_);
  if (member.role == wire::PS) {
    lost_shard_ = ProcessName(member.role, member.rank);
    TellLauncher({LauncherNote::kLostShard, member.rank, member.hello.pid()});
  } else if (was == State::kReady && started_) {
    on_worker_(member.rank, /*present=*/false);
  }
}

void Supervisor::Watch(bool drained) {
  const bool due = beat_.Due();
  if (!drained && !due) return;
  for (const Route& route : std::exchange(closed_, {})) {
    if (Roster::Member* member = roster_.ByControl(route)) {
      OnGone(*member, "loss", "closed its connection");
    }
  }
  if (!due) return;
  TellLauncher({LauncherNote::kAlive});
  wire::Header beat;
  // It is normal that those who have come take a few seconds to load their data.
  constexpr double kSecondsToGetReady = 15;
  const bool loading = !started_ && gathered_ && starting_.Waited() < kSecondsToGetReady;
  beat.mutable_beat()->set_waiting_for(loading ? "" : WaitingFor());
  notice_.WaitingFor(beat.beat().waiting_for());

  const double timeout = job_.config().worker_timeout();
  std::set<std::string> sampled = {options_.host_name};
  for (Roster::Member& member : roster_.members()) {
    if (!member.present()) continue;
    beat.mutable_beat()->set_sample_host(sampled.insert(member.hello.host()).second);
    beat.mutable_beat()->set_clock(Now());
    if (!socket_.SendTo(member.control, beat)) {
      closed_.push_back(member.control);
    } else if (member.silence.Waited() > timeout) {
      wire::Header header;
      header.mutable_given_up();
      socket_.SendTo(member.control, header);
      OnGone(member, "loss", fmt::format("has been silent for {:g} s", timeout));
    }
  }
  if (lost_shard_) return;
  applicants_.remove_if([&](Applicant& applicant) { return Consider(applicant); });
  MoveTowardsStart();
}

void Supervisor::CheckDeadlines() {
  const double patience = job_.config().rejoin_timeout();
  if (!gathered_ || Roster::Count(State::kArrived, roster_.workers()) > 0)
    without_workers_.Restart();
  if (without_workers_.Waited() > patience) {
    throw JobError(
        "no worker is left since {}, and none came within {:g} s; go on with --resume, or raise "
        "--rejoin_timeout",
        last_to_go_, patience);
  }
  if (started_) return;
  if (recovering_ && !gathered_ && starting_.Waited() > patience) {
    throw JobError(
        "waited {:g} s for {} to come back; go on with --resume, or raise --rejoin_timeout",
        patience, WaitingFor());
  }
  if (starting_.Waited() <= options_.start_timeout || (recovering_ && !gathered_)) return;
  const std::string warning = LoopbackWarning(options_.ps_hosts[0]);
  throw JobError("waited {:g} s for {}; {}", options_.start_timeout, WaitingFor(),
                 warning.empty() ? "start every process with the same --ps_hosts and token, or "
                                   "raise --start_timeout"
                                 : warning);
}

std::string Supervisor::WaitingFor() {
  const int come = Roster::Count(State::kArrived, roster_.workers());
  if (gathered_ && come == 0) return "a worker";
  if (started_) return "";

  std::vector<std::string> absent;
  std::vector<std::string> unready;
  const int lacking = gathered_ ? 0 : Quorum() - come;
  const bool needs_all = lacking > 0 && Quorum() == std::ssize(roster_.workers());
  for (const Roster::Member& member : roster_.members()) {
    const std::string name = ProcessName(member.role, member.rank);
    if (!member.present() && (member.role == wire::PS || needs_all)) absent.push_back(name);
    if (member.state == State::kWelcomed) unready.push_back(name);
  }
  if (lacking > 0 && !needs_all)
    absent.push_back(Counted(lacking, come > 0 ? "more worker" : "worker"));
  return absent.empty() && !unready.empty() ? Listed(unready) + " to get ready" : Listed(absent);
}

void Supervisor::Dismiss(const std::optional<Error>& error) {
  constexpr double kSecondsForGoodbyes = 2;
  wire::Header header;
  if (!error) {
    header.mutable_finish();
  } else {
    *header.mutable_abort() =
        ToWire(IsStop(*error) ? JobError("ps 0 was {}", error->what()) : *error);
    header.mutable_abort()->set_lead_stopped(IsStop(*error));
  }
  for (const Applicant& applicant : applicants_) socket_.SendTo(applicant.hello.route, header);
  for (Roster::Member& member : roster_.members()) {
    // Also to one that was given up for silent: it learns of the end when it wakes.
    if (member.control.empty() || !socket_.SendTo(member.control, header))
      member.state = State::kAbsent;
  }

  for (WaitTimer timer; timer.Waited() < kSecondsForGoodbyes; Socket::Wait({&socket_, 1})) {
    while (const auto message = socket_.Receive()) {
      const wire::Header& said = message->header;
      if (said.has_hello()) socket_.SendTo(message->route, header);
      Roster::Member* member = roster_.ByControl(message->route);
      if (member == nullptr || !(said.has_goodbye() || said.has_beat())) continue;
      // A last heartbeat may have the end of the trace.
      if (member->state != State::kArrived)
        recorder_.OnSample(member->id(), said.has_beat() ? said.beat().sample() : said.goodbye());
      if (said.has_goodbye()) member->state = State::kAbsent;
    }
    if (Roster::Count(State::kArrived, roster_.members()) == 0) return;
  }
}

}  // namespace gradwire
