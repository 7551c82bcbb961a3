// Optimizers work element by element, and this folder is compiled without fused multiply-adds. So
// their results do not depend on where chunks begin or on the width of the processor's vectors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/config/job.pb.h"

namespace gradwire {

// One update of `size` parameters. `from` and `to` hold the weights and then each of the
// optimizer's state arrays, `stride` floats apart. They are the same memory or do not overlap.
struct OptimizerStep {
  double learning_rate = 0;
  int64_t number = 1;  // of this update, from 1
  size_t size = 0;
  size_t stride = 0;
  const float* from = nullptr;
  float* to = nullptr;
  double decay_factor = 1;  // times the job's weight decay
};

// An update as source code for a GPU; see rule.h.
struct Formula {
  const char* parameters = "";  // "(float rate, float decay)"
  const char* body = "";
  std::vector<float> coefficients;  // the parameters' values
};

// An optimizer holds only its settings, so any number of threads may share one.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  // The number of arrays of the weights' size that it keeps between updates. They start as zeros.
  virtual int state_arrays() const = 0;

  // Takes the step with the sum of `gradients`, added from left to right, in one pass over memory.
  virtual void Apply(const OptimizerStep& step, std::span<const float* const> gradients) const;

  // Only the formula's coefficients depend on the step. The formula is empty if the optimizer runs
  // only on the CPU.
  virtual Formula FormulaFor(const OptimizerStep& /*step*/) const { return {}; }

 private:
  virtual void ApplyGradient(const OptimizerStep& step, const float* gradient) const = 0;
};

// Throws the same errors as FillInOptimizer() in settings.h.
std::unique_ptr<Optimizer> MakeOptimizer(const JobConfig& job);

// sum[i] = a[i] + b[i]; `sum` may be `a`.
void AddFloats(const float* a, const float* b, size_t size, float* sum);

}  // namespace gradwire
