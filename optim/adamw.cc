// torch.optim.AdamW: the decay shrinks the weight itself, and stays out of the averages.
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(AdamWRule, 2,
                     (float rate, float kept, float one_minus_beta1, float beta2,
                      float one_minus_beta2, float correction, float epsilon),
                     {
                       state[0] += one_minus_beta1 * (gradient - state[0]);
                       state[1] = beta2 * state[1] + one_minus_beta2 * gradient * gradient;
                       weight = kept * weight -
                                rate * state[0] / (sqrt(state[1]) / correction + epsilon);
                     });

}  // namespace

std::unique_ptr<Optimizer> MakeAdamW(const OptimizerSettings& settings) {
  return OptimizerOf<AdamWRule>([=](const OptimizerStep& step) {
    return std::tuple(step.learning_rate / (1 - std::pow(settings.beta1, step.number)),
                      1 - step.learning_rate * settings.DecayAt(step), 1 - settings.beta1,
                      settings.beta2, 1 - settings.beta2,
                      std::sqrt(1 - std::pow(settings.beta2, step.number)), settings.epsilon);
  });
}

}  // namespace gradwire
