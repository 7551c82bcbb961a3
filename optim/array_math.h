#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "models/kernels/gpu/device.h"

namespace gradwire {

// What clipping and the decay's penalty do to whole tensors, on the host or on a device. Both add
// in one fixed order, and so reach the same bits. On a device, every array is a whole gpu::Array.
class ArrayMath {
 public:
  struct Term {
    const float* values = nullptr;
    size_t size = 0;
    double weight = 1;
  };

  virtual ~ArrayMath() = default;

  // The sum over the terms of `weight` times the values' squares. It waits for a device.
  virtual double SumOfSquares(std::span<const Term> terms) = 0;
  // Multiplies the values by `scale`, and then keeps them within `limit` of zero. NaN stays NaN.
  virtual void ScaleAndLimit(float* values, size_t size, float scale, float limit) = 0;
};

// For the host if `device` is null. If not, it must outlive the result.
std::unique_ptr<ArrayMath> MakeArrayMath(gpu::Device* device);

// The kernels that it compiles.
extern const char* const kArrayMathSource;

}  // namespace gradwire
