#include "ps/lead/scoreboard.h"

#include <utility>

namespace gradwire {

std::optional<Score> Scoreboard::OnApplied(int64_t slot) {
  applied_.insert(pushed_.extract(slot));
  const auto sum =
      TakeSumIfComplete(applied_, plan_.FirstSlot(steps_ + 1) - plan_.FirstSlot(steps_));
  if (sum) ++steps_;
  return sum;
}

std::optional<Evaluation> Scoreboard::OnEvaluated(int64_t part, const Score& score) {
  evaluated_[part] = score;
  if (std::ssize(evaluated_) < plan_.EvalParts()) return std::nullopt;
  Evaluation sums;
  for (const auto& [number, each] : std::exchange(evaluated_, {}))
    (plan_.Validates(number) ? sums.validation : sums.test) += each;
  return sums;
}

std::optional<Score> Scoreboard::TakeSumIfComplete(Scores& scores, int64_t count) {
  if (std::ssize(scores) < count) return std::nullopt;
  Score sum;
  for (const auto& [number, score] : std::exchange(scores, {})) sum += score;
  return sum;
}

}  // namespace gradwire
