#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "models/kernels/gpu/device.h"

namespace gradwire {

// The operations on whole tensors that clipping and the decay penalty need, on the host or on a
// device. Both add in the same fixed order, and so give the same bits. On a device, each pointer
// must be the start of a gpu::Array.
class ArrayMath {
 public:
  struct Term {
    const float* values = nullptr;
    size_t size = 0;
    double weight = 1;
  };

  virtual ~ArrayMath() = default;

  // Returns the sum over the terms of `weight` times the squares of their values. On a device, it
  // blocks until the result is there.
  virtual double SumOfSquares(std::span<const Term> terms) = 0;
  // Multiplies the values by `scale`, and then keeps them within `limit` of zero. NaN stays NaN.
  virtual void ScaleAndLimit(float* values, size_t size, float scale, float limit) = 0;
};

// The result computes on the host if `device` is null. Otherwise the device must outlive it.
std::unique_ptr<ArrayMath> MakeArrayMath(gpu::Device* device);

// The source of the kernels that it compiles for a device.
extern const char* const kArrayMathSource;

}  // namespace gradwire
