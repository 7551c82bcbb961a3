#include "optim/restraints.h"

#include <cmath>
#include <limits>

namespace gradwire {

Restraints::Restraints(const JobConfig& job, gpu::Device* device)
    : clip_norm_(job.clip_norm()),
      clip_value_(job.clip_value()),
      decay_(job.loss_includes_decay() ? job.weight_decay() : 0),
      math_(clips() || decay_ > 0 ? MakeArrayMath(device) : nullptr) {}

Restraints::Restraints(const JobConfig& job, std::span<const TensorSpec> tensors,
                       std::span<const float> weights, std::span<float> gradient)
    : Restraints(job, nullptr) {
  for (size_t offset = 0; const TensorSpec& tensor : tensors) {
    Add(tensor, weights.data() + offset, gradient.data() + offset);
    offset += tensor.size();
  }
}

Restraints::Restraints(const JobConfig& job, std::span<const TensorSpec> tensors,
                       gpu::Device& device, std::span<const gpu::Mirror::Tensor> arrays)
    : Restraints(job, &device) {
  for (size_t i = 0; i < tensors.size(); ++i)
    Add(tensors[i], arrays[i].weights.data(), arrays[i].gradient.data());
}

void Restraints::Add(const TensorSpec& tensor, const float* weights, float* gradient) {
  if (tensor.statistic) return;
  if (tensor.decay_factor != 0) decayed_.push_back({weights, tensor.size(), tensor.decay_factor});
  if (tensor.rate_factor == 0) return;
  gradients_.push_back({gradient, tensor.size()});
  writable_gradients_.push_back(gradient);
}

void Restraints::Clip(double share) {
  double scale = 1;
  if (clip_norm_ > 0) {
    constexpr double kEpsilon = 1e-6;  // clip_grad_norm_'s
    const double norm = std::sqrt(math_->SumOfSquares(gradients_)) / share;
    if (norm + kEpsilon > clip_norm_) scale = clip_norm_ / (norm + kEpsilon);
  }
  if (scale == 1 && clip_value_ == 0) return;
  const float limit = clip_value_ > 0 ? static_cast<float>(clip_value_ * share)
                                      : std::numeric_limits<float>::infinity();
  for (size_t i = 0; i < gradients_.size(); ++i) {
    math_->ScaleAndLimit(writable_gradients_[i], gradients_[i].size, static_cast<float>(scale),
                         limit);
  }
}

double Restraints::Penalty() { return decay_ > 0 ? decay_ * math_->SumOfSquares(decayed_) / 2 : 0; }

}  // namespace gradwire
