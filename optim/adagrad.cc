// torch.optim.Adagrad, without lr_decay.
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(AdagradRule, 1, (float rate, float decay, float initial, float epsilon), {
  gradient += decay * weight;
  state[0] += gradient * gradient;
  weight -= rate * gradient / (sqrt(initial + state[0]) + epsilon);
});

}  // namespace

std::unique_ptr<Optimizer> MakeAdagrad(const OptimizerSettings& settings) {
  return OptimizerOf<AdagradRule>([=](const OptimizerStep& step) {
    return std::tuple(step.learning_rate, settings.DecayAt(step), settings.initial_accumulator,
                      settings.epsilon);
  });
}

}  // namespace gradwire
