#pragma once

#include <cstdint>
#include <limits>

namespace gradwire {

// Judges when a sync step is late enough for a backup to be worth its cost: when it has taken half
// as long again as it would with every worker as quick as the first.
class StepPace {
 public:
  // Also call it on every turn while training is paused.
  void OnStepBegins(double now) {
    if (first_pushed_) usual_ = overdue_at_ - began_at_;
    first_pushed_ = false;
    began_at_ = now;
    overdue_at_ = now + 2 * usual_;  // in case the straggler has the step's only slots
  }

  void OnSlotPushed(double now, int64_t slots_per_worker) {
    if (first_pushed_) return;
    first_pushed_ = true;
    overdue_at_ = began_at_ + 1.5 * (now - began_at_) * static_cast<double>(slots_per_worker);
  }

  double overdue_at() const { return overdue_at_; }

 private:
  double began_at_ = 0;
  double usual_ = std::numeric_limits<double>::infinity();
  double overdue_at_ = usual_;
  bool first_pushed_ = false;
};

}  // namespace gradwire
