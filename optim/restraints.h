#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/config/job.pb.h"
#include "common/tensors/tensor_spec.h"
#include "models/kernels/gpu/mirror.h"
#include "optim/array_math.h"

namespace gradwire {

// Such a job needs each batch's whole gradient before any of it leaves, and so has no factors.
inline bool ClipsGradients(const JobConfig& job) {
  return job.clip_norm() > 0 || job.clip_value() > 0;
}

// What a worker does with all of a model's tensors at once: it clips their gradient, and sums the
// weight decay's penalty. Statistics have no part in either, nor frozen tensors in clipping.
class Restraints {
 public:
  // For the host's flat arrays, which must outlive it.
  Restraints(const JobConfig& job, std::span<const TensorSpec> tensors,
             std::span<const float> weights, std::span<float> gradient);
  // For tensors that stay on a device. Both must outlive it.
  Restraints(const JobConfig& job, std::span<const TensorSpec> tensors, gpu::Device& device,
             std::span<const gpu::Mirror::Tensor> arrays);

  bool clips() const { return clip_norm_ > 0 || clip_value_ > 0; }
  // The gradient is `share` times a batch's mean gradient, and the limits are those of that mean.
  // First its norm is clipped, and then its values.
  void Clip(double share);

  // For one example. 0 without --loss_includes_decay.
  double Penalty();

 private:
  Restraints(const JobConfig& job, gpu::Device* device);
  void Add(const TensorSpec& tensor, const float* weights, float* gradient);

  const double clip_norm_;
  const double clip_value_;
  const double decay_;
  const std::unique_ptr<ArrayMath> math_;  // null if there is nothing to do
  std::vector<ArrayMath::Term> decayed_;
  std::vector<ArrayMath::Term> gradients_;
  std::vector<float*> writable_gradients_;  // the same arrays
};

}  // namespace gradwire
