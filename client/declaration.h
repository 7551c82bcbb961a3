// From what a program declares to a table's description.
#pragma once

#include <algorithm>

#include "client/rank_environment.h"
#include "common/job/learning_rate.h"
#include "common/wire/wire.pb.h"
#include "gradwire/client.h"

namespace gradwire {

struct Declaration {
  wire::JobSpec spec;
  LearningRate rate;
  float gradient_scale = 1;  // of each rank's, before it leaves

  int state_arrays() const;
  double RateAt(int64_t step) const {
    return rate.At(rate.schedule == LearningRate::Schedule::kFixed ? step
                                                                   : std::min(step, rate.steps));
  }
};

// Both throw an InputError. `text` holds the settings.
Declaration DeclarationOf(const std::vector<Tensor>& tensors, const std::string& text,
                          const RankEnvironment& here);
Declaration ReductionOf(const std::vector<Tensor>& tensors, const ReductionOptions& options,
                        const RankEnvironment& here);

// Throws an InputError unless the state is empty or fits the table.
void CheckState(const Declaration& declaration, const OptimizerState& state);

// The flat values, from each tensor's `initial`, in memory that is zero.
void CopyInitialValues(const Declaration& declaration, const std::vector<Tensor>& tensors,
                       std::span<float> values);

}  // namespace gradwire
