// torch.optim.Adam.
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(AdamRule, 2,
                     (float rate, float decay, float one_minus_beta1, float beta2,
                      float one_minus_beta2, float correction, float epsilon),
                     {
                       gradient += decay * weight;
                       state[0] += one_minus_beta1 * (gradient - state[0]);
                       state[1] = beta2 * state[1] + one_minus_beta2 * gradient * gradient;
                       weight -= rate * state[0] / (sqrt(state[1]) / correction + epsilon);
                     });

}  // namespace

std::unique_ptr<Optimizer> MakeAdam(const OptimizerSettings& settings) {
  return OptimizerOf<AdamRule>([=](const OptimizerStep& step) {
    return std::tuple(step.learning_rate / (1 - std::pow(settings.beta1, step.number)),
                      settings.DecayAt(step), 1 - settings.beta1, settings.beta2,
                      1 - settings.beta2, std::sqrt(1 - std::pow(settings.beta2, step.number)),
                      settings.epsilon);
  });
}

}  // namespace gradwire
