// torch.optim.SGD, without dampening.
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(PlainRule, 0, (float rate, float decay),
                     { weight -= rate * (gradient + decay * weight); });

GRADWIRE_UPDATE_RULE(MomentumRule, 1, (float rate, float decay, float momentum), {
  state[0] = momentum * state[0] + (gradient + decay * weight);
  weight -= rate * state[0];
});

}  // namespace

std::unique_ptr<Optimizer> MakeSgd(const OptimizerSettings& settings) {
  if (static_cast<float>(settings.momentum) == 0) {
    return OptimizerOf<PlainRule>([=](const OptimizerStep& step) {
      return std::tuple(step.learning_rate, settings.DecayAt(step));
    });
  }
  return OptimizerOf<MomentumRule>([=](const OptimizerStep& step) {
    return std::tuple(step.learning_rate, settings.DecayAt(step), settings.momentum);
  });
}

}  // namespace gradwire
