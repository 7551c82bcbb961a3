// The rules that keep the ranks of a user's program in step. A pure state machine, in shard 0. It
// finds every wait that can never end, and says why.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "common/wire/wire.pb.h"

namespace gradwire {

class CallOrder {
 public:
  explicit CallOrder(int ranks) : ranks_(ranks) {}

  // Takes a DECLARE, BARRIER, BROADCAST, STEP, NEED or LEAVE. Returns true if every rank has now
  // made this call, and waits for its answer.
  bool OnCall(int rank, const wire::Call& call);
  // Its connection has closed.
  void OnGone(int rank);

  // The first reason why the job cannot go on.
  const std::optional<wire::Abort>& failure() const { return failure_; }
  // Those that have not come as far as the rank's last call, as in "rank 1 and rank 2".
  std::string AwaitedBy(int rank) const;

 private:
  struct Rank {
    int64_t calls = 0;  // of the ordered kinds
    std::optional<wire::Call> last;
    bool held = false;  // in that call, until the others make it
    bool left = false;
    std::vector<int64_t> steps;  // by table, as of that call
  };
  struct Round {
    int first_rank = 0;
    wire::Call call;
    size_t arrived = 0;
  };

  bool Arrive(int rank, const wire::Call& call);
  bool Lags(const Rank& other, const Rank& waiter) const;
  void LookForEndlessWaits();
  void Fail(const std::string& reason, std::optional<int> culprit = {});

  std::vector<Rank> ranks_;
  std::deque<Round> rounds_;  // that some ranks have yet to reach
  int64_t rounds_done_ = 0;
  std::optional<wire::Abort> failure_;
};

}  // namespace gradwire
