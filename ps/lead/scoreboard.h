#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "common/job/evaluation.h"
#include "common/job/plan.h"
#include "common/tensors/batch.h"

namespace gradwire {

// Adds the workers' scores up into steps and evaluations. Sums run in the order of the work, not of
// its arrival, so a printed loss does not depend on the workers.
class Scoreboard {
 public:
  Scoreboard(const JobPlan& plan, int64_t first_step) : plan_(plan), steps_(first_step) {}

  void OnPushed(int64_t slot, const Score& score) { pushed_[slot] = score; }

  // Returns the step's score if this ends one. In async mode that is when as many slots are applied
  // as the steps so far have, whichever slots they are.
  std::optional<Score> OnApplied(int64_t slot);

  // Returns the evaluation's score if this was its last part.
  std::optional<Evaluation> OnEvaluated(int64_t part, const Score& score);

 private:
  using Scores = std::map<int64_t, Score>;
  static std::optional<Score> TakeSumIfComplete(Scores& scores, int64_t count);

  const JobPlan plan_;
  int64_t steps_;
  Scores pushed_;
  Scores applied_;
  Scores evaluated_;
};

}  // namespace gradwire
