#include "ps/lead/lead_server.h"

#include <algorithm>
#include <utility>

#include <glog/logging.h>

#include "common/base/console.h"
#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/config/job_config.h"
#include "common/wire/conversions.h"
#include "ps/server.h"

namespace gradwire {

LeadServer::LeadServer(const Context& context, FileDescriptor listener, Checkpoint start)
    : context_(context),
      recorder_(context.recorder),
      plan_(PlanOf(context.job)),
      start_(std::move(start)),
      coordinator_(plan_, start_.step(), start_.evaluated()),
      scoreboard_(plan_, start_.step()),
      shard_(context.job, 0, UpdateThreads(), context.monitor.trace(), start_.step()),
      transport_(context.options.credentials),
      socket_(Socket::Listen(transport_, std::move(listener))),
      supervisor_(socket_, recorder_, context.job, start_.step(), context.options,
                  [this](int rank, bool present) { OnWorker(rank, present); }),
      saver_(context.job, start_, shard_, socket_, supervisor_.roster(), recorder_) {
  transport_.set_job_id(NewJobId());
  if (recorder_.state().stops_early()) coordinator_.Finish();
  for (const int chunk : shard_.owned()) {
    for (int array = 0; array < shard_.arrays(); ++array) {
      shard_.Load(PieceOf(start_, shard_.chunks(), chunk, array));
    }
  }
}

LeadServer::~LeadServer() {
  context_.monitor.CarryOver(transport_.bytes_sent(), transport_.bytes_received());
}

bool LeadServer::Run() {
  bool completed = false;
  std::optional<Error> error = ErrorFrom([&] {
    Train();
    if (!supervisor_.lost_shard()) saver_.writer().Supersede();
    AwaitSaver();
    if (supervisor_.lost_shard()) return;
    saver_.SaveAtEnd(recorder_.state().steps());
    completed = AwaitSaver();
  });
  if (!error && !completed) {
    // A signal to the whole job may reach another shard first.
    const Error cause = StopBehind(JobError("a shard is lost"));
    if (StopRequest() == nullptr) return false;
    error = IsStop(cause) ? cause : *StopRequest();
  }

  if (error) error = StopBehind(*error);
  if (error && training_) SaveBeforeEnding(*error, [&] { HaltAndSave(); });
  if (error && saver_.writer().holds_thread()) RequestStop(*error);  // the disk is stuck
  TellLauncher({LauncherNote::kBusy});
  supervisor_.Dismiss(error);
  ErrorFrom([&] { SampleSelf(/*last=*/true); });
  if (error) throw Error(*error);
  return true;
}

void LeadServer::Train() {
  while (!(training_ && coordinator_.finished()) && !supervisor_.lost_shard()) {
    ThrowIfStopped();
    HandleNextEvent();
    SaveIfDue();
    if (!checks_.Due()) continue;
    SampleSelf();
    for (const std::string& connection : transport_.TakeRefused()) {
      Say("Turned away a connection " + connection);
    }
    supervisor_.CheckDeadlines();
    shard_.ForgetEndedWorkers();
    // A wait for workers has a deadline of its own.
    progressed_ |= Roster::Count(Roster::State::kArrived, supervisor_.roster().workers()) == 0;
    if (training_) CheckForStall();
    if (training_ && saver_.Due()) coordinator_.RequestSave();
  }
}

void LeadServer::SaveIfDue() {
  const std::optional<int64_t> step = coordinator_.step_to_pin();
  if (step && !pinning_ && saver_.idle()) {
    saver_.SaveAtCut(*step);
    pinning_ = true;
  }
  if (pinning_ && saver_.pinned()) {
    pinning_ = false;
    coordinator_.OnPinned();
    Respond();
  }
}

void LeadServer::HaltAndSave() {
  if (!SavesCheckpoints(context_.job.config())) return;
  stalled_.Restart();
  saver_.writer().OnJobEnds();
  if (!supervisor_.lost_shard()) saver_.writer().Supersede();
  AwaitSaver();
  if (!supervisor_.lost_shard()) saver_.HaltAndSave();
  if (!supervisor_.lost_shard() && AwaitSaver()) return;
  throw JobError("{} is gone", supervisor_.lost_shard().value_or(""));
}

// Goes on serving, so that a slow disk does not look like a dead server.
bool LeadServer::AwaitSaver() {
  awaiting_saver_ = true;
  bool whole = true;
  while (!saver_.idle()) {
    if (supervisor_.lost_shard() && saver_.awaits_shards()) {
      saver_.Abandon();
      whole = false;
    }
    HandleNextEvent();
    if (!checks_.Due()) continue;
    CheckForStall();
    PostponeStop();
    TellLauncher({LauncherNote::kSaving});
  }
  return whole;
}

void LeadServer::HandleNextEvent() {
  std::optional<Message> message = socket_.Receive();
  const bool only_disk = WaitsOnlyForDisk();
  if (message) {
    OnMessage(*message);
  } else if (!only_disk) {
    Socket::Wait({&socket_, 1}, shard_.descriptor(), SecondsToWait());
    shard_.OnWoken();
  }
  supervisor_.Watch(/*drained=*/!message);
  CarryOn();
  saver_.Advance(!message && only_disk ? kPollSeconds : 0);
}

bool LeadServer::WaitsOnlyForDisk() const {
  return (awaiting_saver_ || coordinator_.step_to_pin()) && saver_.writing() &&
         !saver_.awaits_shards();
}

void LeadServer::OnMessage(Message& message) {
  if (!supervisor_.OnMessage(message) && transport_.IsOurs(message.header)) OnData(message);
}

void LeadServer::CarryOn() {
  if (supervisor_.started() && !training_) StartTraining();
  shard_.FinishUpdates();
  Respond();
}

double LeadServer::SecondsToWait() const {
  const double until_overdue = pace_.overdue_at() - Now();
  return until_overdue > 0 ? std::min(until_overdue, kPollSeconds) : kPollSeconds;
}

void LeadServer::OnData(Message& message) {
  const wire::Header& header = message.header;
  Roster::Member* sender = supervisor_.SenderOf(header);
  if (sender == nullptr) return;
  if (sender->state != Roster::State::kReady) {
    if (header.has_fetch_weights()) SendState(*sender, message.route);
    if (header.has_report() || header.has_shard_ready())
      supervisor_.OnReady(*sender, message.route);
    return;
  }
  if (!training_) return;

  progressed_ = true;
  if (sender->role == wire::PS) return saver_.OnMessage(sender->rank, message);
  for (const int64_t slot : header.confirmed_slots()) coordinator_.OnConfirmed(slot);
  if (header.has_request()) {
    OnRequest(*sender, message);
  } else if (header.has_strip()) {
    shard_.OnStrip(sender->rank, header.strip(), std::move(message.payload));
  } else if (header.report().has_evaluated()) {
    OnEvaluated(FromWire(header.report().evaluated()), FromWire(header.report().score()));
  } else if (header.report().has_inspection()) {
    recorder_.OnInspection(header.report().inspection());
  }
}

void LeadServer::OnWorker(int rank, bool present) {
  if (!present) return coordinator_.OnLost(rank);
  coordinator_.OnJoined(rank);
  if (training_) TellWhetherTraining(clock_runs_);
}

void LeadServer::SendState(const Roster::Member& shard, const Route& route) {
  for (int chunk = 0; chunk < std::ssize(shard_.chunks()); ++chunk) {
    if (shard_.chunks()[chunk].shard != shard.rank) continue;
    for (int array = 0; array < shard_.arrays(); ++array) {
      Piece piece = PieceOf(start_, shard_.chunks(), chunk, array);
      wire::Header header;
      *header.mutable_piece() = piece.about;
      socket_.SendTo(route, header, std::move(piece.values));
    }
  }
}

void LeadServer::StartTraining() {
  start_.values = {};
  training_ = true;
  context_.monitor.OnServing();
  SampleSelf();
  recorder_.OnTrainingStarts(context_.job.config().threads());
  pace_.OnStepBegins(Now());
  TellWhetherTraining(coordinator_.training());
}

void LeadServer::OnRequest(Roster::Member& worker, Message& message) {
  const wire::Request& request = message.header.request();
  if (!shard_.OnRequest(worker.rank, request, std::move(message.payload))) {
    LOG_FIRST_N(WARNING, 20) << "ignored a malformed request from " << worker.Describe();
    return;
  }
  if (shard_.chunks()[request.chunk()].lane == kBackLane) worker.back_lane = message.route;
  const bool last_push = request.chunk() == 0 && request.slot() != kNoSlot;
  if (last_push && coordinator_.OnPushed(worker.rank, request.slot())) recorder_.OnBackup();
}

void LeadServer::OnEvaluated(const Lease& lease, const Score& score) {
  const bool possible = score.correct >= 0 && score.correct <= score.examples &&
                        score.examples > 0 &&
                        score.examples <= std::max(plan_.eval_examples, plan_.validation_examples);
  if (!possible || !coordinator_.OnEvaluated(lease)) return;
  const auto sum = scoreboard_.OnEvaluated(lease.number, score);
  if (sum && recorder_.OnEvaluation(*sum)) TellWhetherTraining(true);
  const int64_t step = recorder_.state().steps();
  if (recorder_.state().stops_early()) return coordinator_.Finish();
  // A save at this cut, or at the end, keeps the weights too.
  if (sum && coordinator_.training() && saver_.writer().LacksWeightsOf(step)) {
    coordinator_.HoldAtCut(step);
    saver_.KeepWeights(step);
    pinning_ = true;
  }
}

// Sends what the last event led to. Replies go before the bookkeeping, for workers wait on them.
void LeadServer::Respond() {
  if (!training_) return;
  Shard::Output& output = shard_.output();
  if (plan_.backup_workers > 0) WatchPace(output);
  for (const int64_t slot : output.applied_slots) coordinator_.OnApplied(slot);
  coordinator_.TakeGrants(grants_);
  for (Reply& reply : output.replies) {
    reply.SetBodyOf(outgoing_);
    SendWithLeases(reply.worker, reply.lane, std::move(reply.weights));
  }
  while (!grants_.empty()) {
    outgoing_.clear_body();
    SendWithLeases(grants_.front().worker, kFrontLane, {});
  }

  // Taken out first: if the recorder throws, a last save must not meet them again.
  std::swap(output, recorded_);
  output.Clear();
  for (const auto& [slot, score] : recorded_.accepted_slots) scoreboard_.OnPushed(slot, score);
  for (const GradientFate& fate : recorded_.gradients) recorder_.OnGradient(fate);
  for (const int64_t slot : recorded_.applied_slots) {
    const auto step = scoreboard_.OnApplied(slot);
    if (step && recorder_.OnStep(*step)) TellWhetherTraining(false);
  }
}

void LeadServer::WatchPace(const Shard::Output& output) {
  const double now = Now();
  if (!output.accepted_slots.empty()) pace_.OnSlotPushed(now, coordinator_.SlotsPerWorker());
  if (!output.applied_slots.empty() || !coordinator_.training()) pace_.OnStepBegins(now);
  if (now >= pace_.overdue_at()) coordinator_.OnOverdue();
}

// Leases keep to one lane, for their order matters.
void LeadServer::SendWithLeases(int worker, Lane lane, Payload payload) {
  outgoing_.clear_leases();
  std::erase_if(grants_, [&](const Coordinator::Grant& grant) {
    if (grant.worker != worker || lane != kFrontLane) return false;
    wire::Lease& lease = *outgoing_.add_leases() = ToWire(grant.lease);
    lease.set_revoked(grant.revoked);
    return true;
  });
  // If it has gone, the supervisor says so within a beat.
  const Roster::Member& member = supervisor_.roster().workers()[worker];
  const Route& route = lane == kFrontLane ? member.data : member.back_lane;
  if (member.state == Roster::State::kReady && !route.empty())
    socket_.SendTo(route, outgoing_, std::move(payload));
}

// Lets the workers' accounts of their time cover just what the job's clock does.
void LeadServer::TellWhetherTraining(bool training) {
  clock_runs_ = training;
  wire::Header header;
  header.set_training(training);
  for (const Roster::Member& worker : supervisor_.roster().workers()) {
    if (worker.state == Roster::State::kReady) socket_.SendTo(worker.data, header);
  }
}

void LeadServer::SampleSelf(bool last) {
  recorder_.OnSample(
      {wire::PS, 0, context_.options.host_name},
      context_.monitor.Sample(transport_.bytes_sent(), transport_.bytes_received(), last));
}

// Heartbeats show that a process lives, not that it works.
void LeadServer::CheckForStall() {
  constexpr double kSecondsUntilMentioned = 30;
  const double timeout = context_.job.config().stall_timeout();
  // The wait for the disk has a deadline of its own.
  if (std::exchange(progressed_, false) || WaitsOnlyForDisk()) stalled_.Restart();
  stall_notice_.WaitingFor(stalled_.Waited() > kSecondsUntilMentioned ? Awaited() : "");
  if (stalled_.Waited() > timeout) {
    throw JobError(
        "no progress for {:g} s while waiting for {}; look for a stuck disk or an "
        "overloaded host, or raise --stall_timeout",
        timeout, Awaited());
  }
}

std::string LeadServer::Awaited() {
  if (saver_.awaits_shards()) return "the other shards' state";
  std::vector<std::string> names;
  for (const int worker : coordinator_.Awaited()) {
    names.push_back(supervisor_.roster().workers()[worker].Describe());
  }
  return names.empty() ? "a worker" : Listed(names);
}

}  // namespace gradwire
