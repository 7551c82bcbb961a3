// torch.optim.Adam, with its default betas and epsilon.
#include <cmath>

#include "common/base/error.h"
#include "common/base/vectorized.h"
#include "ps/optimizers/optimizer.h"

namespace gradwire {
namespace {

GRADWIRE_VECTORIZED void AdamStep(OptimizerStep step, const float* gradient, float decay) {
  constexpr double kBeta1 = 0.9;
  constexpr double kBeta2 = 0.999;
  constexpr float kEpsilon = 1e-8F;
  const auto rate = static_cast<float>(step.learning_rate / (1 - std::pow(kBeta1, step.number)));
  const auto correction = static_cast<float>(std::sqrt(1 - std::pow(kBeta2, step.number)));
#pragma omp simd
  for (size_t i = 0; i < step.size; ++i) {
    const float weight = step.from[i];
    const float g = gradient[i] + decay * weight;
    float mean = step.from[step.stride + i];
    float square = step.from[2 * step.stride + i];
    mean += static_cast<float>(1 - kBeta1) * (g - mean);
    square = static_cast<float>(kBeta2) * square + static_cast<float>(1 - kBeta2) * g * g;
    step.to[i] = weight - rate * mean / (std::sqrt(square) / correction + kEpsilon);
    step.to[step.stride + i] = mean;
    step.to[2 * step.stride + i] = square;
  }
}

class Adam : public Optimizer {
 public:
  explicit Adam(const JobConfig& job) : decay_(job.weight_decay()) {}

  int state_arrays() const override { return 2; }

 private:
  void ApplyGradient(const OptimizerStep& step, const float* gradient) const override {
    AdamStep(step, gradient, decay_);
  }

  float decay_;
};

}  // namespace

std::unique_ptr<Optimizer> MakeAdam(const JobConfig& job) {
  if (job.momentum() != 0) {
    throw InputError("adam takes no --momentum; leave it out, or use --optimizer sgd");
  }
  return std::make_unique<Adam>(job);
}

}  // namespace gradwire
