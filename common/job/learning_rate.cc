#include "common/job/learning_rate.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numbers>

#include "common/base/error.h"
#include "common/base/text.h"

namespace gradwire {
namespace {

double ScheduledRate(const LearningRate& rate, int64_t step) {
  using enum LearningRate::Schedule;
  double periods = static_cast<double>(step) / static_cast<double>(rate.period);
  if (rate.staircase || rate.schedule == kStep) periods = std::floor(periods);
  // The schedules that span the job begin after the warm-up, so that it ends on the full rate.
  const double done =
      std::clamp(static_cast<double>(step - rate.warmup_steps) /
                     static_cast<double>(std::max<int64_t>(1, rate.steps - rate.warmup_steps)),
                 0.0, 1.0);
  switch (rate.schedule) {
    case kStep:
    case kExponential:
      return rate.initial * std::pow(rate.gamma, periods);
    case kMultistep:
      return rate.initial * std::pow(rate.gamma, std::ranges::upper_bound(rate.milestones, step) -
                                                     rate.milestones.begin());
    case kInverse:
      return rate.initial / std::pow(1 + rate.gamma * periods, rate.power);
    case kPolynomial:
      return rate.end + (rate.initial - rate.end) * std::pow(1 - done, rate.power);
    case kCosine:
      return rate.end + (rate.initial - rate.end) * (1 + std::cos(std::numbers::pi * done)) / 2;
    case kFixed:
      break;
  }
  return rate.initial;
}

}  // namespace

double LearningRate::At(int64_t step) const {
  const double rate = ScheduledRate(*this, step);
  if (warmup_steps == 0 || step >= warmup_steps) return rate;
  return rate * static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
}

const std::vector<std::string>& ScheduleNames() {
  static const std::vector<std::string> names = {
      "fixed", "step", "multistep", "exponential", "inverse", "polynomial", "cosine"};
  return names;
}

std::vector<int64_t> ParseMilestones(const std::string& text) {
  std::vector<int64_t> milestones;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data();;) {
    int64_t step = 0;
    const auto [after, error] = std::from_chars(next, end, step);
    if (error != std::errc() || step <= (milestones.empty() ? 0 : milestones.back()) ||
        (after != end && *after != ':')) {
      throw InputError("--lr_milestones is '{}'; give rising steps above 0 with colons, as 100:200",
                       Printable(text));
    }
    milestones.push_back(step);
    if (after == end) return milestones;
    next = after + 1;
  }
}

}  // namespace gradwire
