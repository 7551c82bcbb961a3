// torch.optim.Adam, with its default betas and epsilon.
#include "common/base/error.h"
#include "ps/optimizers/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(AdamRule, 2,
                     (float rate, float decay, float fresh1, float beta2, float fresh2,
                      float correction, float epsilon),
                     {
                       gradient += decay * weight;
                       state[0] += fresh1 * (gradient - state[0]);
                       state[1] = beta2 * state[1] + fresh2 * gradient * gradient;
                       weight -= rate * state[0] / (sqrt(state[1]) / correction + epsilon);
                     });

}  // namespace

std::unique_ptr<Optimizer> MakeAdam(const JobConfig& job) {
  if (job.momentum() != 0) {
    throw InputError("adam takes no --momentum; leave it out, or use --optimizer sgd");
  }
  return OptimizerOf<AdamRule>([decay = job.weight_decay()](const OptimizerStep& step) {
    constexpr double kBeta1 = 0.9;
    constexpr double kBeta2 = 0.999;
    return std::tuple(step.learning_rate / (1 - std::pow(kBeta1, step.number)), decay, 1 - kBeta1,
                      kBeta2, 1 - kBeta2, std::sqrt(1 - std::pow(kBeta2, step.number)), 1e-8);
  });
}

}  // namespace gradwire
