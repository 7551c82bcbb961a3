#include "models/kernels/cpu/planes.h"

#include <algorithm>
#include <cstring>

#include "common/base/vectorized.h"

namespace gradwire {
namespace {

// Copies up to kPanel floats. A whole panel, which is the usual case, needs no library call.
[[gnu::always_inline]] inline void CopyLanes(const float* from, int count, float* to) {
  if (count == kPanel) {
    std::memcpy(to, from, kPanel * sizeof(float));
    return;
  }
  int i = 0;
  for (; i + 4 <= count; i += 4) std::memcpy(to + i, from + i, 4 * sizeof(float));
  for (; i < count; ++i) to[i] = from[i];
}

// Calls copy(offset in the image, place in the plane, count) for each run of values that is
// contiguous in both.
template <typename Copy>
[[gnu::always_inline]] inline void ForEachInputRun(const ConvolutionShape& shape,
                                                   const Plane& plane, Copy copy) {
  const int stride = shape.stride;
  const int block_row = stride * shape.input.channels;
  const int image_row = shape.input.width * shape.input.channels;
  const int end_channel = std::min(plane.first_channel + kPanel, stride * block_row);
  for (int channel = plane.first_channel; channel < end_channel;) {
    const int count = std::min(block_row - channel % block_row, end_channel - channel);
    const int top = channel / block_row - shape.padding;
    const int left = channel % block_row - shape.padding * shape.input.channels;
    for (int y = 0; y < plane.height; ++y) {
      const ptrdiff_t image_y = top + y * stride;
      if (image_y < 0 || image_y >= shape.input.height) continue;
      float* lanes = plane.At(y, 0) + (channel - plane.first_channel);
      int x = 0;
      int start = left;
      const auto advance = [&] { ++x, start += block_row, lanes += kPanel; };
      const auto copy_clipped = [&] {
        const int begin = std::max(start, 0);
        const int end = std::min(start + count, image_row);
        if (begin < end) copy(image_y * image_row + begin, lanes + (begin - start), end - begin);
      };
      // With a constant count, the copy compiles to one or two instructions.
      const auto copy_whole = [&](int constant_count) __attribute__((always_inline)) {
        for (; count == constant_count && x < plane.width && start + count <= image_row;
             advance()) {
          copy(image_y * image_row + start, lanes, constant_count);
        }
      };
      for (; x < plane.width && start < 0; advance()) copy_clipped();
      copy_whole(16);
      copy_whole(12);
      copy_whole(8);
      copy_whole(4);
      for (; x < plane.width; advance()) copy_clipped();
    }
    channel += count;
  }
}

// Calls visit(pixel, offset in the image, place in the plane, count) for each output pixel.
template <typename Visit>
[[gnu::always_inline]] inline void ForEachOutputPixel(const ConvolutionShape& shape,
                                                      const Plane& plane, Visit visit) {
  const ImageShape image = shape.output();
  const int count = std::min(kPanel, image.channels - plane.first_channel);
  ptrdiff_t pixel = 0;
  for (int y = 0; y < image.height; ++y) {
    float* lanes = plane.At(y, 0);
    for (int x = 0; x < image.width; ++x, ++pixel, lanes += kPanel) {
      const ptrdiff_t offset = pixel * image.channels + plane.first_channel;
      // With a constant count the compiler drops the visitor's loop for a few vector operations.
      if (count == kPanel) {
        visit(pixel, offset, lanes, kPanel);
      } else {
        visit(pixel, offset, lanes, count);
      }
    }
  }
}

}  // namespace

void Plane::Clear() const { std::fill(data, At(height, 0), 0.0F); }

GRADWIRE_VECTORIZED
void LoadInputPlane(const ConvolutionShape& shape, const float* input, const Plane& plane) {
  plane.Clear();
  ForEachInputRun(shape, plane, [=](ptrdiff_t offset, float* lanes, int count) {
    CopyLanes(input + offset, count, lanes);
  });
}

GRADWIRE_VECTORIZED
void StoreInputGradientPlane(const ConvolutionShape& shape, const Plane& plane,
                             float* input_gradient) {
  ForEachInputRun(shape, plane, [=](ptrdiff_t offset, const float* lanes, int count) {
    CopyLanes(lanes, count, input_gradient + offset);
  });
}

GRADWIRE_VECTORIZED
void StoreOutputPlane(const ConvolutionShape& shape, const Plane& plane, const float* bias,
                      const float* blank, float* output) {
  bias += plane.first_channel;
  const bool relu = shape.relu;
  ForEachOutputPixel(shape, plane,
                     [=](ptrdiff_t pixel, ptrdiff_t offset, const float* lanes, int count) {
                       const float factor =
                           1 - blank[pixel];  // multiplying keeps a NaN, which a branch would drop
#pragma omp simd
                       for (int i = 0; i < count; ++i) {
                         const float value = factor * lanes[i] + bias[i];
                         output[offset + i] = relu ? Relu(value) : value;
                       }
                     });
}

GRADWIRE_VECTORIZED
void LoadOutputGradientPlane(const ConvolutionShape& shape, const float* output,
                             const float* output_gradient, const Plane& plane) {
  plane.Clear();
  const bool relu = shape.relu;
  ForEachOutputPixel(shape, plane, [=](ptrdiff_t, ptrdiff_t offset, float* lanes, int count) {
    if (!relu) return CopyLanes(output_gradient + offset, count, lanes);
#pragma omp simd
    for (int i = 0; i < count; ++i) {
      lanes[i] = ReluGradient(output[offset + i], output_gradient[offset + i]);
    }
  });
}

GRADWIRE_VECTORIZED
void MarkBlankWindows(const ConvolutionShape& shape, const float* input, float* blank) {
  const ImageShape in = shape.input;
  const ImageShape out = shape.output();
  for (int y = 0; y < out.height; ++y) {
    const int top = y * shape.stride - shape.padding;
    const int bottom = std::min(top + shape.kernel, in.height);
    for (int x = 0; x < out.width; ++x) {
      const int left = x * shape.stride - shape.padding;
      const int begin = std::max(left, 0) * in.channels;
      const int end = std::min(left + shape.kernel, in.width) * in.channels;
      int seen = 0;
      for (ptrdiff_t row = std::max(top, 0); row < bottom && !seen; ++row) {
        const float* values = input + row * in.width * in.channels;
        seen = begin < end && values[begin] != 0;
        if (seen) break;  // the usual case, decided by one value
        for (int i = begin; i < end; ++i) seen |= values[i] != 0;
      }
      *blank++ = seen ? 0 : 1;
    }
  }
}

}  // namespace gradwire
