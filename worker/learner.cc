#include "worker/learner.h"

#include <algorithm>
#include <cmath>

#include "common/telemetry/diagnoses.h"
#include "common/wire/conversions.h"

namespace gradwire {

Learner::Learner(const wire::JobSpec& job, const Workload& workload, std::span<const float> weights,
                 std::span<float> gradient, TimeLedger& ledger)
    : plan_(PlanOf(job)),
      ledger_(ledger),
      network_(workload.model, NetworkOptionsFor(job), weights, gradient),
      train_(workload.train,
             {NetworkOptionsFor(job).max_batch, job.config().seed(), job.config().shuffle()}),
      inspector_(job, weights, gradient) {
  if (plan_.eval_examples > 0) {
    test_.emplace(workload.test, BatchLoader::Options{NetworkOptionsFor(job).max_batch});
  }
}

Score Learner::Forward(int64_t slot, NetworkHooks& hooks) {
  slot_ = slot;
  const Batch batch = train_.Load(plan_.ExamplesOf(slot));
  ledger_.Charge(wire::DATA);

  score_ = network_.Forward(batch, Pass::kTraining, hooks);
  if (!std::isfinite(score_.loss_sum)) {
    throw Diverged("the loss", score_.loss_sum, plan_.StepOf(slot) + 1);
  }
  return score_;
}

std::optional<wire::Inspection> Learner::Backward(NetworkHooks& hooks) {
  const float scale = 1.0F / static_cast<float>(plan_.ExamplesInUpdate(slot_));
  std::optional<wire::Inspection> inspection;
  if (inspector_.Due(slot_, score_)) {
    inspection = inspector_.InspectBackward(network_, slot_, score_, scale, hooks);
  } else {
    network_.Backward(scale, hooks);
  }
  ledger_.Charge(wire::COMPUTE);
  return inspection;
}

Score Learner::Evaluate(int64_t part, NetworkHooks& hooks) {
  const ExampleRange range = plan_.ExamplesOfEvalPart(part);
  const int64_t end = range.first + range.count;
  const auto batch_at = [&](int64_t first) {
    return ExampleRange{0, first, std::min(plan_.batch_size, end - first)};
  };
  Score score;
  for (int64_t first = range.first; first < end; first += plan_.batch_size) {
    const Batch batch = test_->Load(batch_at(first));
    if (first + plan_.batch_size < end) test_->Prefetch(batch_at(first + plan_.batch_size));
    score += network_.Forward(batch, Pass::kEvaluation, hooks);
  }
  ledger_.Charge(wire::COMPUTE);
  return score;
}

}  // namespace gradwire
