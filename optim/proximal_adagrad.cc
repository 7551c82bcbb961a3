// TensorFlow's ProximalAdagradOptimizer.
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(ProximalAdagradRule, 1,
                     (float rate, float decay, float initial, float l1, float l2), {
                       gradient += decay * weight;
                       state[0] += gradient * gradient;
                       const float own_rate = rate / sqrt(initial + state[0]);
                       weight = SoftThreshold(weight - own_rate * gradient, own_rate * l1) /
                                (1 + own_rate * l2);
                     });

}  // namespace

std::unique_ptr<Optimizer> MakeProximalAdagrad(const OptimizerSettings& settings) {
  return OptimizerOf<ProximalAdagradRule>([=](const OptimizerStep& step) {
    return std::tuple(step.learning_rate, settings.DecayAt(step), settings.initial_accumulator,
                      settings.l1, settings.l2);
  });
}

}  // namespace gradwire
