#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "models/kernels/gpu/mirror.h"
#include "optim/model_optimizer.h"

namespace gradwire {

// Runs an optimizer on tensors that stay on a device, where it keeps its state too. Like the CPU,
// it adds a step's gradients from first to last. Its calls only queue work, but for the two copies.
class DeviceOptimizer {
 public:
  // All three must outlive it.
  DeviceOptimizer(gpu::Device& device, const ModelOptimizer& optimizer,
                  std::span<const gpu::Mirror::Tensor> tensors);

  // `values` is the flat weights, and then each of the optimizer's arrays.
  void Upload(std::span<const float> values);
  void Download(std::span<float> values);

  // Keeps the tensors' gradients for the next Apply(), which adds theirs of that time.
  void Accumulate();
  // Of `step`, it reads only the rate and the number.
  void Apply(const OptimizerStep& step);

 private:
  struct Arrays {
    std::vector<gpu::Array> state;
    gpu::Array earlier_gradients;
  };

  // Calls visit(array, its offset in the flat values, its size).
  template <typename Visit>
  void ForEachArray(const Visit& visit);

  gpu::Device& device_;
  const ModelOptimizer& optimizer_;
  const std::span<const gpu::Mirror::Tensor> tensors_;
  std::map<const Optimizer*, std::unique_ptr<gpu::Program>> programs_;
  std::vector<Arrays> arrays_;  // by tensor
  bool has_earlier_ = false;
};

// The kernels that it compiles.
std::string KernelSourceOf(const Optimizer& optimizer);

}  // namespace gradwire
