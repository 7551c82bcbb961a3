#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/tensors/tensor_spec.h"
#include "optim/optimizer.h"

namespace gradwire {

// A job's optimizer over a model's flat parameters, with each tensor's own rate and decay. A tensor
// whose rate_factor is 0 is frozen, state and all, and a statistic moves as TensorSpec says. Any
// threads may share one.
class ModelOptimizer {
 public:
  ModelOptimizer(const JobConfig& job, std::span<const TensorSpec> tensors);

  int state_arrays() const { return optimizer_->state_arrays(); }

  // As Optimizer::Apply(), for the parameters from `offset` on. The gradients were computed
  // `staleness` updates ago. If given, `numbers` take the place of the step's for each tensor in
  // turn, and 0 leaves a tensor and its state as they are.
  void Apply(size_t offset, const OptimizerStep& step, std::span<const float* const> gradients,
             int64_t staleness = 0, std::span<const int64_t> numbers = {}) const;

  // What one tensor gets of an update.
  struct Share {
    const Optimizer* optimizer = nullptr;  // null if it is frozen; it may keep fewer arrays
    OptimizerStep step;
  };
  Share ShareOf(size_t tensor, OptimizerStep step, int64_t staleness = 0) const;

 private:
  const std::unique_ptr<const Optimizer> optimizer_;
  const std::unique_ptr<const Optimizer> averager_;  // for statistics
  const std::vector<TensorSpec> tensors_;
  std::vector<size_t> ends_;  // by tensor, in the flat array
};

}  // namespace gradwire
