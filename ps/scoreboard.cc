#include "ps/scoreboard.h"

#include <utility>

namespace gradwire {

std::optional<Score> Scoreboard::OnApplied(int64_t slot) {
  applied_.insert(pushed_.extract(slot));
  const auto sum =
      TakeSumIfComplete(applied_, plan_.FirstSlot(steps_ + 1) - plan_.FirstSlot(steps_));
  if (sum) ++steps_;
  return sum;
}

std::optional<Score> Scoreboard::OnEvaluated(int64_t part, const Score& score) {
  evaluated_[part] = score;
  return TakeSumIfComplete(evaluated_, plan_.EvalParts());
}

std::optional<Score> Scoreboard::TakeSumIfComplete(Scores& scores, int64_t count) {
  if (std::ssize(scores) < count) return std::nullopt;
  Score sum;
  for (const auto& [number, score] : std::exchange(scores, {})) sum += score;
  return sum;
}

}  // namespace gradwire
