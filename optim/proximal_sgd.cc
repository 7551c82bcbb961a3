// TensorFlow's ProximalGradientDescentOptimizer.
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(ProximalSgdRule, 0, (float rate, float decay, float l1, float l2), {
  gradient += decay * weight;
  weight = SoftThreshold(weight - rate * gradient, rate * l1) / (1 + rate * l2);
});

}  // namespace

std::unique_ptr<Optimizer> MakeProximalSgd(const OptimizerSettings& settings) {
  return OptimizerOf<ProximalSgdRule>([=](const OptimizerStep& step) {
    return std::tuple(step.learning_rate, settings.DecayAt(step), settings.l1, settings.l2);
  });
}

}  // namespace gradwire
