// torch.optim.Adadelta.
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(AdadeltaRule, 2,
                     (float rate, float decay, float rho, float one_minus_rho, float epsilon), {
                       gradient += decay * weight;
                       state[0] = rho * state[0] + one_minus_rho * gradient * gradient;
                       const float change =
                           sqrt(state[1] + epsilon) / sqrt(state[0] + epsilon) * gradient;
                       state[1] = rho * state[1] + one_minus_rho * change * change;
                       weight -= rate * change;
                     });

}  // namespace

std::unique_ptr<Optimizer> MakeAdadelta(const OptimizerSettings& settings) {
  return OptimizerOf<AdadeltaRule>([=](const OptimizerStep& step) {
    return std::tuple(step.learning_rate, settings.DecayAt(step), settings.rho, 1 - settings.rho,
                      settings.epsilon);
  });
}

}  // namespace gradwire
