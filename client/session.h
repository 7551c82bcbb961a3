#pragma once

#include <functional>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/exchange/parameter_arrays.h"
#include "client/rank_environment.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/transport/job_link.h"
#include "common/transport/transport.h"
#include "common/wire/conversions.h"

namespace gradwire {

// A rank's control connections to the shards, and the deadline of its waits. Once a call has
// thrown, all do.
class Session : public JobLink {
 public:
  // Waits for every shard. `steps` gives, by table, those that this rank has pushed. It calls
  // `now_and_then` after some of its waits.
  Session(const RankEnvironment& here, std::function<void()> interrupt,
          std::function<std::vector<int64_t>()> steps, std::function<void()> now_and_then);

  const RankEnvironment& here() const { return here_; }
  Transport& transport() { return transport_; }
  // They last as long as the transport, whose queues borrow from them.
  ParameterArrays& NewArrays(const wire::JobSpec& table) {
    return arrays_.emplace_back(table, BalancedShardMap(table), here_.shards);
  }
  // Only once every message that borrowed from them has been answered.
  void FreeArrays(const ParameterArrays& arrays) {
    arrays_.remove_if([&](const ParameterArrays& each) { return &each == &arrays; });
  }

  void Tell(wire::Call call, int shard = 0, Payload payload = {});
  void Ask(const wire::Call& call, int shard = 0);
  // Of a BEHIND call.
  int64_t AskForAmount(const wire::Call& call);
  // Of a FETCH call.
  std::vector<Message> AskForPieces(const wire::Call& call, int shard);
  void SendPiece(int shard, uint32_t table, const wire::Piece& piece, Payload values);
  // The next piece of a broadcast.
  Payload ReceiveBytes();
  // Runs `wait` under the deadline.
  void Await(const std::function<void()>& wait);
  void Leave();
  // For what is still queued when a socket closes.
  double seconds_to_linger() const { return failure_ ? 0.2 : 5; }

  bool JobRuns() override;
  bool AwaitShards() override { return true; }

  // Those that will ride on the next STEP call.
  auto& checksums() { return checksums_; }

  double seconds_waited() const { return seconds_waited_; }

 private:
  void Send(wire::Call call, int shard, Payload payload);
  void AwaitAnswers(int count);
  void Hear(int shard);
  void ThrowIfFailed() const;
  [[noreturn]] void Fail(const Error& error);

  const RankEnvironment& here_;
  const std::function<void()> interrupt_;
  const std::function<std::vector<int64_t>()> steps_;
  const std::function<void()> now_and_then_;
  std::list<ParameterArrays> arrays_;
  Transport transport_;
  std::vector<Socket> sockets_;  // by shard

  int answers_ = 0;
  int64_t amount_ = 0;
  std::list<Payload> bytes_;
  std::vector<Message> pieces_;
  google::protobuf::RepeatedPtrField<wire::Checksum> checksums_;
  std::string awaited_ = "the servers";
  std::optional<WaitTimer> waiting_;
  double seconds_waited_ = 0;
  PeriodicTimer checks_{kPollSeconds / 2};
  PeriodicTimer chores_{1, 1};
  std::optional<Error> failure_;
  bool ranks_differ_ = false;  // is what it is about
};

}  // namespace gradwire
