#include "ps/coordinator.h"

#include <algorithm>

namespace gradwire {
namespace {

// The piece of work in hand and the one after it; in sync mode, steps.
constexpr int kLeasesAhead = 2;

}  // namespace

Coordinator::Coordinator(const JobPlan& plan) : plan_(plan), cut_(plan.NextCut(0)) {}

void Coordinator::OnJoined(int worker) { workers_.push_back(worker); }

void Coordinator::OnLost(int worker) {
  std::erase(workers_, worker);
  for (auto& [number, work] : open_) {
    if (work.worker == worker) work.worker = kNobody;
  }
}

void Coordinator::OnPushed(int64_t slot) {
  if (!evaluating_ && open_.contains(slot)) open_[slot].pushed = true;
}

void Coordinator::OnApplied(int64_t slot) {
  ++applied_slots_;
  if (const auto work = open_.find(slot); work != open_.end()) work->second.applied = true;
  PassCutIfClean();
}

void Coordinator::OnConfirmed(int64_t slot) {
  if (evaluating_) return;
  open_.erase(slot);
  PassCutIfClean();
}

bool Coordinator::OnEvaluated(const Lease& lease) {
  if (!evaluating_ || lease != LeaseFor(lease.number) || open_.erase(lease.number) == 0) {
    return false;
  }
  PassCutIfClean();
  return true;
}

void Coordinator::TakeGrants(std::vector<Grant>& grants) {
  const auto grant = [&](int64_t number) {
    const int worker = ChooseWorker(number);
    if (worker == kNobody) return false;
    open_[number].worker = worker;
    grants.push_back({worker, LeaseFor(number)});
    return true;
  };
  for (const auto& [number, work] : open_) {
    if (work.worker == kNobody && !grant(number)) return;
  }
  while (!finished_ && next_ < EndOfLeasableWork() && grant(next_)) ++next_;
}

std::set<int> Coordinator::Awaited() const {
  const bool by_step = plan_.consistency == Consistency::kSync && !evaluating_;
  std::set<int> computing;
  std::set<int> confirming;
  for (const auto& [number, work] : open_) {
    if (by_step && plan_.StepOf(number) > plan_.StepOf(applied_slots_)) break;
    if (work.worker != kNobody) (work.pushed ? confirming : computing).insert(work.worker);
  }
  return computing.empty() ? confirming : computing;
}

void Coordinator::PassCutIfClean() {
  const int64_t slots_before_cut = plan_.FirstSlot(cut_);
  if (finished_ || !open_.empty() || applied_slots_ < slots_before_cut) return;
  if (!evaluating_ && plan_.EvaluatesAfter(cut_)) {
    evaluating_ = true;
    next_ = 0;
  } else if (!evaluating_ || next_ == plan_.EvalParts()) {
    evaluating_ = false;
    finished_ = cut_ == plan_.steps;
    next_ = slots_before_cut;
    cut_ = plan_.NextCut(cut_);
  }
}

int64_t Coordinator::EndOfLeasableWork() const {
  if (evaluating_) return plan_.EvalParts();
  if (plan_.consistency == Consistency::kAsync) return plan_.FirstSlot(cut_);
  return plan_.FirstSlot(std::min(cut_, plan_.StepOf(applied_slots_) + kLeasesAhead));
}

int Coordinator::ChooseWorker(int64_t number) const {
  if (workers_.empty()) return kNobody;
  // A step ends with its slowest worker, so its slots are dealt out evenly.
  if (plan_.consistency == Consistency::kSync && !evaluating_) {
    return workers_[(number - plan_.FirstSlot(plan_.StepOf(number))) % workers_.size()];
  }
  // Other work goes to whoever has the least, so a fast worker does more of it.
  std::vector<int> loads(*std::max_element(workers_.begin(), workers_.end()) + 1);
  for (const auto& [open_number, work] : open_) {
    if (work.worker != kNobody && !work.applied) ++loads[work.worker];
  }
  const int idlest = *std::min_element(workers_.begin(), workers_.end(),
                                       [&](int a, int b) { return loads[a] < loads[b]; });
  return loads[idlest] < kLeasesAhead ? idlest : kNobody;
}

Lease Coordinator::LeaseFor(int64_t number) const {
  if (evaluating_) return {true, number, plan_.VersionAfter(cut_)};
  const bool sync = plan_.consistency == Consistency::kSync;
  return {false, number, sync ? plan_.StepOf(number) : kLatestVersion};
}

}  // namespace gradwire
