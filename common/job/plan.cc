#include "common/job/plan.h"

#include <algorithm>

#include "common/base/arithmetic.h"

namespace gradwire {
namespace {

int64_t PartsOf(int64_t examples, int64_t batch_size) {
  constexpr int64_t kMostParts = 64;  // enough to share out, few enough that messages cost nothing
  return std::min(kMostParts, DivideRoundingUp(examples, batch_size));
}

}  // namespace

int64_t JobPlan::SlotsPerEpoch() const { return DivideRoundingUp(train_examples, batch_size); }

int64_t JobPlan::StepsPerEpoch() const { return DivideRoundingUp(SlotsPerEpoch(), slots); }

int64_t JobPlan::FirstSlot(int64_t step) const {
  return step / StepsPerEpoch() * SlotsPerEpoch() + step % StepsPerEpoch() * slots;
}

int64_t JobPlan::StepOf(int64_t slot) const {
  return slot / SlotsPerEpoch() * StepsPerEpoch() + slot % SlotsPerEpoch() / slots;
}

ExampleRange JobPlan::ExamplesOf(int64_t slot) const {
  const int64_t first = slot % SlotsPerEpoch() * batch_size;
  return {slot / SlotsPerEpoch(), first, std::min(batch_size, train_examples - first)};
}

int64_t JobPlan::ExamplesBefore(int64_t step) const {
  const ExampleRange first = ExamplesOf(FirstSlot(step));
  return first.epoch * train_examples + first.first;
}

int64_t JobPlan::ExamplesInUpdate(int64_t slot) const {
  if (AppliesOnArrival()) return ExamplesOf(slot).count;
  const int64_t first = ExamplesOf(FirstSlot(StepOf(slot))).first;
  return std::min(slots * batch_size, train_examples - first);
}

int64_t JobPlan::VersionAfter(int64_t done) const {
  return consistency == Consistency::kSync ? done : FirstSlot(done);
}

int64_t JobPlan::NextCut(int64_t done) const {
  const auto next = [&](int64_t every) { return every > 0 ? (done / every + 1) * every : steps; };
  return std::min({steps, next(EvalParts() > 0 ? eval_every : 0), next(checkpoint_every)});
}

bool JobPlan::EvaluatesAfter(int64_t done) const {
  return eval_examples + validation_examples > 0 && done > 0 &&
         (done == steps || (eval_every > 0 && done % eval_every == 0));
}

bool JobPlan::SavesAfter(int64_t done) const {
  return checkpoint_every > 0 && done % checkpoint_every == 0;
}

int64_t JobPlan::EvalParts() const {
  return PartsOf(eval_examples, batch_size) + PartsOf(validation_examples, batch_size);
}

bool JobPlan::Validates(int64_t part) const { return part >= PartsOf(eval_examples, batch_size); }

ExampleRange JobPlan::ExamplesOfEvalPart(int64_t part) const {
  const int64_t examples = Validates(part) ? validation_examples : eval_examples;
  if (Validates(part)) part -= PartsOf(eval_examples, batch_size);
  const int64_t parts = PartsOf(examples, batch_size);
  const int64_t batches = DivideRoundingUp(examples, batch_size);
  const int64_t first = part * batches / parts * batch_size;
  const int64_t end = std::min(examples, (part + 1) * batches / parts * batch_size);
  return {0, first, end - first};
}

}  // namespace gradwire
