#include "ps/lead/scoreboard.h"

#include <utility>

namespace gradwire {

std::optional<Score> Scoreboard::OnApplied(int64_t slot) {
  applied_.insert(pushed_.extract(slot));
  if (std::ssize(applied_) < plan_.FirstSlot(steps_ + 1) - plan_.FirstSlot(steps_))
    return std::nullopt;
  ++steps_;
  Score sum;
  for (const auto& [number, score] : std::exchange(applied_, {})) sum += score;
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

}  // namespace gradwire
