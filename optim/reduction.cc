// Reductions for a user's program. They do not optimize: the weights become the sum of the
// gradients times the rate.
#include <cstring>

#include "optim/registry.h"
#include "optim/rule.h"

namespace gradwire {
namespace {

GRADWIRE_UPDATE_RULE(ReductionRule, 0, (float rate), { weight = rate * gradient; });

// Each pair of floats holds one double, which need not be aligned. The rate must be the reciprocal
// of a whole number.
class ReductionOfDoubles : public Optimizer {
 public:
  int state_arrays() const override { return 0; }

  void Apply(const OptimizerStep& step, std::span<const float* const> gradients) const override {
    const double divisor = std::round(1 / step.learning_rate);
    for (size_t i = 0; i + 1 < step.size; i += 2) {
      double sum = 0;
      for (const float* gradient : gradients) {
        double term = 0;
        std::memcpy(&term, gradient + i, sizeof term);
        sum += term;
      }
      sum /= divisor;
      std::memcpy(step.to + i, &sum, sizeof sum);
    }
  }

 private:
  void ApplyGradient(const OptimizerStep& step, const float* gradient) const override {
    Apply(step, {&gradient, 1});
  }
};

}  // namespace

std::unique_ptr<Optimizer> MakeReductionOfDoubles() {
  return std::make_unique<ReductionOfDoubles>();
}

std::unique_ptr<Optimizer> MakeReduction() {
  return OptimizerOf<ReductionRule>(
      [](const OptimizerStep& step) { return std::tuple(step.learning_rate); });
}

}  // namespace gradwire
