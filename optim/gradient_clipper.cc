#include "optim/gradient_clipper.h"

#include <cmath>
#include <limits>

namespace gradwire {

GradientClipper::GradientClipper(const JobConfig& job, const ModelArrays& arrays)
    : clip_norm_(job.clip_norm()),
      clip_value_(job.clip_value()),
      math_(ClipsGradients(job) ? MakeArrayMath(arrays.device) : nullptr) {
  for (const auto& [spec, weights, gradient] : arrays.tensors) {
    if (spec.statistic || spec.rate_factor == 0) continue;
    gradients_.push_back({gradient, spec.size()});
    writable_gradients_.push_back(gradient);
  }
}

void GradientClipper::Clip(double share) {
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

}  // namespace gradwire
