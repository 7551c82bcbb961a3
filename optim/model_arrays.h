#pragma once

#include <span>
#include <vector>

#include "common/tensors/tensor_spec.h"
#include "models/kernels/gpu/mirror.h"

namespace gradwire {

// Where the weights and the gradient of each of a model's tensors lie. It owns none of them.
struct ModelArrays {
  struct Tensor {
    TensorSpec spec;
    const float* weights;
    float* gradient;
  };

  // For the host's flat arrays.
  ModelArrays(std::span<const TensorSpec> specs, std::span<const float> weights,
              std::span<float> gradient) {
    for (size_t offset = 0; const TensorSpec& spec : specs) {
      tensors.push_back({spec, weights.data() + offset, gradient.data() + offset});
      offset += spec.size();
    }
  }
  // For tensors that stay on a device.
  ModelArrays(std::span<const TensorSpec> specs, gpu::Device& owner,
              std::span<const gpu::Mirror::Tensor> arrays)
      : device(&owner) {
    for (size_t i = 0; i < specs.size(); ++i)
      tensors.push_back({specs[i], arrays[i].weights.data(), arrays[i].gradient.data()});
  }

  gpu::Device* device = nullptr;  // null on the host
  std::vector<Tensor> tensors;
};

}  // namespace gradwire
