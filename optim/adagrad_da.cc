// TensorFlow's AdagradDAOptimizer. A weight follows from the sums of its gradients and of their
// squares alone, so its first value is forgotten.
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(AdagradDaRule, 2, (float rate, float decay, float initial, float l1, float l2),
                     {
                       gradient += decay * weight;
                       state[0] += gradient;
                       state[1] += gradient * gradient;
                       weight = rate * SoftThreshold(-state[0], l1) /
                                (rate * l2 + sqrt(initial + state[1]));
                     });

}  // namespace

std::unique_ptr<Optimizer> MakeAdagradDa(const OptimizerSettings& settings) {
  return OptimizerOf<AdagradDaRule>([=](const OptimizerStep& step) {
    const auto updates = static_cast<double>(step.number);
    return std::tuple(step.learning_rate, settings.DecayAt(step), settings.initial_accumulator,
                      settings.l1 * updates, settings.l2 * updates);
  });
}

}  // namespace gradwire
