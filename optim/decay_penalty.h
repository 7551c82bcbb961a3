#pragma once

#include <memory>
#include <vector>

#include "common/config/job.pb.h"
#include "optim/array_math.h"
#include "optim/model_arrays.h"

namespace gradwire {

// The term that --loss_includes_decay adds to the reported loss. The optimizer applies the decay
// itself. The arrays and their device must outlive it. One thread at a time may call it.
class DecayPenalty {
 public:
  DecayPenalty(const JobConfig& job, const ModelArrays& arrays)
      : decay_(job.loss_includes_decay() ? job.weight_decay() : 0),
        math_(decay_ > 0 ? MakeArrayMath(arrays.device) : nullptr) {
    for (const auto& [spec, weights, gradient] : arrays.tensors) {
      if (!spec.statistic && spec.decay_factor != 0)
        weights_.push_back({weights, spec.size(), spec.decay_factor});
    }
  }

  // The penalty in one example's loss, at the present weights. It is 0 without the flag.
  double PerExample() { return math_ ? decay_ * math_->SumOfSquares(weights_) / 2 : 0; }

 private:
  const double decay_;
  const std::unique_ptr<ArrayMath> math_;  // null if there is no penalty
  std::vector<ArrayMath::Term> weights_;
};

}  // namespace gradwire
