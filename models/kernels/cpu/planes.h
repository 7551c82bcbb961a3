// Moves images between their channels-last arrays and planes. A plane is one panel of one example's
// channels, (height, width, kPanel), padded with zeros to whole tiles: it fits in the cache, and a
// tile's transform needs no bounds.
//
// A stride of s is folded away on the input side: each s x s block of pixels becomes one pixel with
// channels (s, s, C), over which the convolution has stride 1 and ceil(kernel / s) taps.
#pragma once

#include "models/kernels/backend.h"
#include "models/kernels/cpu/simd.h"

namespace gradwire {

struct Plane {
  float* data;
  int height;
  int width;
  int first_channel;

  float* At(int y, int x) const { return data + (static_cast<ptrdiff_t>(y) * width + x) * kPanel; }
  void Clear() const;
};

// In all of these functions, the images are those of one example.
void LoadInputPlane(const ConvolutionShape& shape, const float* input, const Plane& plane);
void StoreInputGradientPlane(const ConvolutionShape& shape, const Plane& plane,
                             float* input_gradient);

// Adds the bias, and applies the ReLU if there is one. `blank` is MarkBlankWindows' result.
void StoreOutputPlane(const ConvolutionShape& shape, const Plane& plane, const float* bias,
                      const float* blank, float* output);
void LoadOutputGradientPlane(const ConvolutionShape& shape, const float* output,
                             const float* output_gradient, const Plane& plane);

// Sets `blank`, (H', W'), to 1 where an output sees nothing but zeros, and to 0 elsewhere. Such an
// output must be exactly its bias, but the transforms leave rounding noise from the rest of its
// tile. On a black background, with biases still zero, that noise would open half of the ReLUs.
void MarkBlankWindows(const ConvolutionShape& shape, const float* input, float* blank);

}  // namespace gradwire
