#include "worker/parameter_client.h"

#include <algorithm>

#include <csignal>
#include "common/base/stop.h"
#include "common/wire/conversions.h"

namespace gradwire {

ParameterClient::ParameterClient(Transport& transport, Membership& membership, TimeLedger& ledger,
                                 std::span<const Address> shards, const wire::Welcome& welcome,
                                 std::span<float> weights, std::span<const float> gradient)
    : transport_(transport),
      membership_(membership),
      ledger_(ledger),
      weights_(weights),
      gradient_(gradient),
      chunks_(SplitIntoChunks(TensorsOf(welcome.job()), static_cast<int>(shards.size()))),
      revocable_(welcome.job().config().backup_workers() > 0),
      rules_(PlanOf(welcome.job()), static_cast<int>(chunks_.size()), welcome.ticket()),
      flights_(chunks_.size()) {
  for (const Address& shard : shards) sockets_.push_back(Socket::Connect(transport, shard));
  outgoing_.set_rank(welcome.rank());
  outgoing_.set_ticket(welcome.ticket());
  if (membership.AwaitShards()) SendReport({});
}

std::optional<Lease> ParameterClient::AwaitLease() {
  if (StopRequest() != nullptr) Leave();
  if (!membership_.JobRuns()) return std::nullopt;
  while (!(lease_ = rules_.Begin())) {
    if (StopRequest() != nullptr) Leave();
    SendConfirmations();  // no push is coming that they could ride on
    const bool runs = membership_.JobRuns();
    const bool idle = rules_.all_settled();
    if (runs) Socket::Wait(sockets_);
    const bool heard = ReceiveAll();
    if (idle) ledger_.Charge(wire::BARRIER);
    if (!idle && heard) ledger_.ChargeWait(flights_[last_answered_].round_trip);
    ledger_.set_training(training_);
    if (!runs) return std::nullopt;
  }

  chunks_awaited_ = 0;
  chunks_pushed_ = 0;
  for (int chunk = 0; chunk < std::ssize(chunks_); ++chunk) {
    if (const auto pull = rules_.PullIfNeeded(chunk)) Send(*pull, nullptr);
  }
  ledger_.Charge(wire::NETWORK);
  ledger_.set_training(!lease_->evaluation);
  return lease_;
}

void ParameterClient::Leave() {
  constexpr double kSecondsToDeliver = 5;
  for (const Request& request : rules_.Withdraw()) Send(request, nullptr);
  for (WaitTimer timer;
       !rules_.all_settled() && membership_.JobRuns() && timer.Waited() < kSecondsToDeliver;) {
    Socket::Wait(sockets_);
    ReceiveAll();
  }
  SendConfirmations();
  sockets_[0].LingerFor(0.2);
  ThrowIfStopped();
}

bool ParameterClient::StillWanted() {
  // SIGTERM lets a worker finish what it has begun.
  if (const Error* stop = StopRequest()) {
    if (stop->exit_status() != kExitSignalBase + SIGTERM) throw Error(*stop);
    PostponeStop();
  }
  if (revocable_) ReceiveAll();
  return membership_.JobRuns() && !rules_.revoked();
}

void ParameterClient::AwaitWeights(int tensor) {
  if (!StillWanted()) throw Overtaken();
  for (; chunks_awaited_ < std::ssize(chunks_); ++chunks_awaited_) {
    const int chunk = chunks_awaited_;
    if (chunks_[chunk].first_tensor > tensor) return;
    if (rules_.settled(chunk)) continue;

    ledger_.Charge(wire::COMPUTE);
    while (!rules_.settled(chunk)) {
      const bool need_not_begin = chunk == 0 && StopRequest() != nullptr;
      if (!membership_.JobRuns() || rules_.Overtaken() || need_not_begin) throw Overtaken();
      Socket::Wait(sockets_);
      ReceiveAll();
    }
    ledger_.ChargeWait(flights_[chunk].round_trip);
  }
}

void ParameterClient::Push(int tensor, const Score& score) {
  ledger_.Charge(wire::COMPUTE);
  if (!StillWanted()) throw Overtaken();
  // Frames are freed for the next ones, and a lease may have come that this push should pull for.
  if (chunks_pushed_ > 0 || !rules_.Next()) ReceiveAll();
  for (; chunks_pushed_ < std::ssize(chunks_); ++chunks_pushed_) {
    const int chunk = static_cast<int>(chunks_.size()) - 1 - chunks_pushed_;
    if (chunks_[chunk].first_tensor < tensor) break;
    Send(rules_.Push(chunk), chunk == 0 ? &score : nullptr);
  }
  ledger_.Charge(wire::NETWORK);
}

void ParameterClient::Tell(const wire::Inspection& inspection) {
  wire::Report report;
  *report.mutable_inspection() = inspection;
  SendReport(report);
}

void ParameterClient::Finish(const Score& score) {
  rules_.Finish();
  if (!lease_->evaluation) return;
  wire::Report report;
  *report.mutable_evaluated() = ToWire(*lease_);
  *report.mutable_score() = ToWire(score);
  SendReport(report);
}

void ParameterClient::Send(const Request& request, const Score* score) {
  const Chunk& chunk = chunks_[request.chunk];
  wire::Request& body = *outgoing_.mutable_request();
  body = ToWire(request);
  body.set_base_version(flights_[request.chunk].version);
  if (score != nullptr) *body.mutable_score() = ToWire(*score);
  if (chunk.shard == 0) AttachConfirmations();

  flights_[request.chunk].sent_at = Now();
  sockets_[chunk.shard].Send(
      outgoing_, request.slot == kNoSlot ? Payload() : Payload::Borrow(chunk.Of(gradient_)));
  outgoing_.clear_confirmed_slots();
}

void ParameterClient::SendReport(const wire::Report& report) {
  *outgoing_.mutable_report() = report;
  sockets_[0].Send(outgoing_);
  outgoing_.clear_confirmed_slots();
}

void ParameterClient::AttachConfirmations() {
  for (const int64_t slot : rules_.TakeConfirmed()) outgoing_.add_confirmed_slots(slot);
}

void ParameterClient::SendConfirmations() {
  AttachConfirmations();
  if (outgoing_.confirmed_slots_size() > 0) SendReport({});
}

bool ParameterClient::ReceiveAll() {
  bool any = false;
  for (Socket& socket : sockets_) {
    while (std::optional<Message> message = socket.Receive()) {
      any = true;
      if (!transport_.IsOurs(message->header)) continue;
      for (const wire::Lease& lease : message->header.leases()) {
        lease.revoked() ? rules_.OnRevoked(FromWire(lease)) : rules_.OnLease(FromWire(lease));
      }
      if (message->header.body_case() == wire::Header::kTraining) {
        training_ = message->header.training();
      }
      if (message->header.has_answer())
        OnAnswer(message->header.answer(), message->payload.floats());
    }
  }
  return any;
}

void ParameterClient::OnAnswer(const wire::Answer& answer, std::span<const float> weights) {
  const int chunk = answer.chunk();
  if (chunk < 0 || chunk >= std::ssize(chunks_) ||
      (!weights.empty() && weights.size() != chunks_[chunk].size)) {
    throw JobError("a shard sent weights that do not fit the model; run one version everywhere");
  }
  if (!rules_.OnAnswer(chunk, answer.serial())) return;

  last_answered_ = chunk;
  Flight& flight = flights_[chunk];
  if (!weights.empty()) {
    std::copy(weights.begin(), weights.end(), chunks_[chunk].Of(weights_).begin());
    flight.version = answer.version();
  }
  const double at_shard = answer.barrier_seconds() + answer.server_seconds();
  flight.round_trip = {.network = std::max(0.0, Now() - flight.sent_at - at_shard),
                       .barrier = answer.barrier_seconds(),
                       .server = answer.server_seconds()};
}

}  // namespace gradwire
