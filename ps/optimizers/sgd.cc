// torch.optim.SGD, without dampening.
#include "common/base/vectorized.h"
#include "ps/optimizers/optimizer.h"

namespace gradwire {
namespace {

GRADWIRE_VECTORIZED void PlainStep(OptimizerStep step, const float* gradient, float decay) {
  const auto rate = static_cast<float>(step.learning_rate);
#pragma omp simd
  for (size_t i = 0; i < step.size; ++i) {
    step.to[i] = step.from[i] - rate * (gradient[i] + decay * step.from[i]);
  }
}

GRADWIRE_VECTORIZED void MomentumStep(OptimizerStep step, const float* gradient, float decay,
                                      float momentum) {
  const auto rate = static_cast<float>(step.learning_rate);
#pragma omp simd
  for (size_t i = 0; i < step.size; ++i) {
    const float weight = step.from[i];
    const float velocity = momentum * step.from[step.stride + i] + (gradient[i] + decay * weight);
    step.to[i] = weight - rate * velocity;
    step.to[step.stride + i] = velocity;
  }
}

class Sgd : public Optimizer {
 public:
  explicit Sgd(const JobConfig& job) : momentum_(job.momentum()), decay_(job.weight_decay()) {}

  int state_arrays() const override { return momentum_ > 0 ? 1 : 0; }

 private:
  void ApplyGradient(const OptimizerStep& step, const float* gradient) const override {
    if (momentum_ > 0) return MomentumStep(step, gradient, decay_, momentum_);
    PlainStep(step, gradient, decay_);
  }

  float momentum_;
  float decay_;
};

}  // namespace

std::unique_ptr<Optimizer> MakeSgd(const JobConfig& job) { return std::make_unique<Sgd>(job); }

}  // namespace gradwire
