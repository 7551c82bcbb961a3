// The rules for who does which work. Like ShardRules, a pure state machine. It lives in shard 0.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "common/job/exchange.h"
#include "common/job/plan.h"

namespace gradwire {

// Leases slots ahead of time, so that a worker knows its next one when it pushes. At a cut it
// leases nothing further until every shard has every earlier slot, and then leases the evaluation.
class Coordinator {
 public:
  struct Grant {
    int worker = 0;
    Lease lease;
  };

  explicit Coordinator(const JobPlan& plan);

  void OnJoined(int worker);
  // Its unconfirmed work is leased again.
  void OnLost(int worker);
  // The last of the slot's pushes has reached shard 0. This matters only for Awaited().
  void OnPushed(int64_t slot);
  // Shard 0 has applied the slot to all its chunks.
  void OnApplied(int64_t slot);
  // The worker has heard from every shard that it has the slot.
  void OnConfirmed(int64_t slot);
  // Returns false if that part is not awaited, as for a resend.
  bool OnEvaluated(const Lease& lease);

  // Appends the leases that the events so far allow.
  void TakeGrants(std::vector<Grant>& grants);

  bool finished() const { return finished_; }
  // The workers that the job is waiting for, as far as shard 0 can tell.
  std::set<int> Awaited() const;

 private:
  static constexpr int kNobody = -1;

  struct Work {
    int worker = kNobody;
    bool pushed = false;
    bool applied = false;
  };

  void PassCutIfClean();
  int64_t EndOfLeasableWork() const;
  int ChooseWorker(int64_t number) const;
  Lease LeaseFor(int64_t number) const;

  const JobPlan plan_;
  std::vector<int> workers_;
  int64_t cut_;
  bool evaluating_ = false;
  bool finished_ = false;

  // "Work" is slots or, while evaluating, the evaluation's parts.
  std::map<int64_t, Work> open_;  // leased at some time, and not confirmed
  int64_t next_ = 0;              // the first that has never been leased
  int64_t applied_slots_ = 0;
};

}  // namespace gradwire
