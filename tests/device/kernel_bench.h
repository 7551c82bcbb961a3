#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <gtest/gtest.h>

#include "models/kernels/cpu/cpu_backend.h"
#include "models/kernels/gpu/gpu_backend.h"
#include "tests/models/layer_arrays.h"

namespace gradwire {

// Runs kernels on host arrays, or on copies of them if there is a device.
class KernelBench {
 public:
  using Kernel = std::function<void(const Backend&, const Operands&)>;
  using ScratchSize = std::function<size_t(const Backend&)>;

  explicit KernelBench(gpu::Device* device) : device_(device) {
    if (device) {
      backend_ = std::make_unique<gpu::GpuBackend>(*device);
    } else {
      backend_ = std::make_unique<CpuBackend>(2);
    }
  }

  // Returns the values in memory that `backend` can read.
  template <typename T>
  std::span<const T> For(const Backend& backend, const std::vector<T>& values) {
    if (!device_ || &backend != backend_.get()) return values;
    return {reinterpret_cast<const T*>(CopyOf(values.data(), values.size() * sizeof(T))),
            values.size()};
  }

  void Run(LayerArrays& arrays, const Kernel& kernel, size_t scratch = 0) {
    if (!device_) return kernel(*backend_, arrays.Bind(scratch));
    std::vector<std::pair<std::vector<float>*, float*>> placed;
    kernel(*backend_, arrays.BindThrough([&](std::vector<float>& host) {
      return placed.emplace_back(&host, CopyOf(host.data(), host.size() * sizeof(float))).second;
    }));
    for (const auto& [host, copy] : placed) {
      if (copy)
        device_->Download(gpu::Queue::kCompute, copy, host->size() * sizeof(float), host->data());
    }
    gpu::Finish(*device_, gpu::Queue::kCompute);
    copies_.clear();
  }

  void ExpectReference(const LayerArrays& arrays, double tolerance, const Kernel& forward,
                       const Kernel& backward, const ScratchSize& scratch_size = nullptr) {
    LayerArrays expected = arrays;
    forward(ReferenceBackend(), expected.Bind());
    backward(ReferenceBackend(), expected.Bind());
    const size_t scratch = scratch_size ? scratch_size(*backend_) : 0;
    LayerArrays actual = arrays;
    Run(actual, forward, scratch);
    EXPECT_LE(RelativeError(actual.output, expected.output), tolerance);
    actual.output = expected.output;  // rounding must not flip a ReLU
    Run(actual, backward, scratch);
    EXPECT_LE(RelativeError(actual.input_gradient, expected.input_gradient), tolerance);
    EXPECT_LE(RelativeError(actual.weight_gradient, expected.weight_gradient), tolerance);
    EXPECT_LE(RelativeError(actual.bias_gradient, expected.bias_gradient), tolerance);
    EXPECT_LE(RelativeError(actual.running_mean_gradient, expected.running_mean_gradient),
              tolerance);
    EXPECT_LE(RelativeError(actual.running_variance_gradient, expected.running_variance_gradient),
              tolerance);
  }

 private:
  float* CopyOf(const void* host, size_t bytes) {
    float* copy = copies_.emplace_back(*device_, bytes / sizeof(float)).data();
    if (copy) device_->Upload(gpu::Queue::kCompute, host, bytes, copy);
    return copy;
  }

  gpu::Device* device_;
  std::unique_ptr<Backend> backend_;
  std::vector<gpu::Array> copies_;
};

}  // namespace gradwire
