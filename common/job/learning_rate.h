#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

namespace gradwire {

// The rate as a function of the step, and of nothing that a process would have to remember.
struct LearningRate {
  enum class Schedule { kFixed, kCosine };

  double initial = 0;
  Schedule schedule = Schedule::kFixed;
  int64_t steps = 1;

  double At(int64_t step) const {
    if (schedule == Schedule::kFixed) return initial;
    const double done = static_cast<double>(step) / static_cast<double>(steps);
    return initial * (1 + std::cos(std::numbers::pi * done)) / 2;
  }
};

}  // namespace gradwire
