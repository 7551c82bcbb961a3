#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gradwire {

// The rate as a function of the step alone, so that no process has any state to remember.
// docs/reference/models.md has the formulas.
struct LearningRate {
  enum class Schedule { kFixed, kStep, kMultistep, kExponential, kInverse, kPolynomial, kCosine };

  double initial = 0;
  Schedule schedule = Schedule::kFixed;
  int64_t steps = 1;  // of the job
  int64_t warmup_steps = 0;
  double gamma = 1;
  int64_t period = 1;  // the rate falls by `gamma` in this many steps
  bool staircase = false;
  std::vector<int64_t> milestones;  // rising
  double power = 1;
  double end = 0;

  // `step` counts from 0.
  double At(int64_t step) const;
};

// In the order of LearningRate::Schedule.
const std::vector<std::string>& ScheduleNames();

// Parses text such as "100:200". Throws an InputError unless the steps rise.
std::vector<int64_t> ParseMilestones(const std::string& text);

}  // namespace gradwire
