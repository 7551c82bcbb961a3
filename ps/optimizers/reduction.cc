// No optimizer: the weights become the gradient times the rate. It serves a program's reductions.
#include "ps/optimizers/makers.h"
#include "ps/optimizers/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(ReductionRule, 0, (float rate), { weight = rate * gradient; });

}  // namespace

std::unique_ptr<Optimizer> MakeReduction() {
  return OptimizerOf<ReductionRule>(
      [](const OptimizerStep& step) { return std::tuple(step.learning_rate); });
}

}  // namespace gradwire
