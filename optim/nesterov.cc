// torch.optim.SGD with nesterov=True.
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(NesterovRule, 1, (float rate, float decay, float momentum), {
  gradient += decay * weight;
  state[0] = momentum * state[0] + gradient;
  weight -= rate * (gradient + momentum * state[0]);
});

}  // namespace

std::unique_ptr<Optimizer> MakeNesterov(const OptimizerSettings& settings) {
  if (static_cast<float>(settings.momentum) == 0) return MakeSgd(settings);
  return OptimizerOf<NesterovRule>([=](const OptimizerStep& step) {
    return std::tuple(step.learning_rate, settings.DecayAt(step), settings.momentum);
  });
}

}  // namespace gradwire
