// torch.optim.RMSprop, not centered. Its alpha is --rho.
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(RmspropRule, 1,
                     (float rate, float decay, float rho, float one_minus_rho, float epsilon), {
                       gradient += decay * weight;
                       state[0] = rho * state[0] + one_minus_rho * gradient * gradient;
                       weight -= rate * gradient / (sqrt(state[0]) + epsilon);
                     });

GRADWIRE_UPDATE_RULE(RmspropMomentumRule, 2,
                     (float rate, float decay, float rho, float one_minus_rho, float epsilon,
                      float momentum),
                     {
                       gradient += decay * weight;
                       state[0] = rho * state[0] + one_minus_rho * gradient * gradient;
                       state[1] = momentum * state[1] + gradient / (sqrt(state[0]) + epsilon);
                       weight -= rate * state[1];
                     });

}  // namespace

std::unique_ptr<Optimizer> MakeRmsprop(const OptimizerSettings& settings) {
  if (static_cast<float>(settings.momentum) == 0) {
    return OptimizerOf<RmspropRule>([=](const OptimizerStep& step) {
      return std::tuple(step.learning_rate, settings.DecayAt(step), settings.rho, 1 - settings.rho,
                        settings.epsilon);
    });
  }
  return OptimizerOf<RmspropMomentumRule>([=](const OptimizerStep& step) {
    return std::tuple(step.learning_rate, settings.DecayAt(step), settings.rho, 1 - settings.rho,
                      settings.epsilon, settings.momentum);
  });
}

}  // namespace gradwire
