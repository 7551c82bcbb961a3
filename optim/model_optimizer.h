#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/tensors/tensor_spec.h"
#include "optim/optimizer.h"

namespace gradwire {

// Applies a job's optimizer to a model's flat parameters, with each tensor's own rate and decay. A
// tensor whose rate_factor is 0 is frozen, and so is its optimizer state. A running statistic is
// updated as TensorSpec describes. Any number of threads may share one.
class ModelOptimizer {
 public:
  ModelOptimizer(const JobConfig& job, std::span<const TensorSpec> tensors);

  int state_arrays() const { return optimizer_->state_arrays(); }

  // Does what Optimizer::Apply() does, for the parameters from `offset` on. The gradients were
  // computed `staleness` updates ago. If `numbers` is given, it replaces step.number for each
  // tensor in turn, and a 0 leaves that tensor and its state unchanged.
  void Apply(size_t offset, const OptimizerStep& step, std::span<const float* const> gradients,
             int64_t staleness = 0, std::span<const int64_t> numbers = {}) const;

  // The optimizer and the step with which one tensor is updated.
  struct Share {
    const Optimizer* optimizer = nullptr;  // null if frozen; may have fewer state arrays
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
