#include "models/kernels/cpu/max_pool.h"

#include <algorithm>
#include <cmath>

#include "common/base/vectorized.h"

namespace gradwire {
namespace {

// Calls visit(output's offset, input's offset, pixel as in `saved`) for each pixel of each window.
template <typename Visit>
[[gnu::always_inline]] inline void ForEachWindowPixel(const PoolShape& shape, Visit visit) {
  const ImageShape out = shape.output();
  const ptrdiff_t width = shape.input.width;
  ptrdiff_t output = 0;
  for (int y = 0; y < out.height; ++y) {
    for (int x = 0; x < out.width; ++x, output += out.channels) {
      const ptrdiff_t corner = (y * width + x) * shape.stride;
      for (int i = 0; i < shape.window; ++i) {
        for (ptrdiff_t pixel = i * width; pixel < i * width + shape.window; ++pixel) {
          visit(output, (corner + pixel) * out.channels, static_cast<float>(pixel));
        }
      }
    }
  }
}

}  // namespace

GRADWIRE_VECTORIZED
void MaxPoolExampleForward(const PoolShape& shape, const Operands& io) {
  const int channels = shape.input.channels;
  ForEachWindowPixel(
      shape, [&](ptrdiff_t output, ptrdiff_t input, float pixel) __attribute__((always_inline)) {
        const float* values = io.input + input;
        float* best = io.output + output;
        float* winners = io.saved + output;
        if (pixel == 0) {
          std::copy_n(values, channels, best);
          std::fill_n(winners, channels, 0.0F);
          return;
        }
#pragma omp simd
        for (int c = 0; c < channels; ++c) {
          const bool wins = values[c] > best[c] || std::isnan(values[c]);
          // Later pixels have larger numbers. A maximum, unlike a choice, needs no slow masked
          // store.
          winners[c] = std::max(+winners[c], wins ? pixel : 0);
          best[c] = std::isnan(values[c]) ? values[c] : std::max(+best[c], +values[c]);
        }
      });
}

GRADWIRE_VECTORIZED
void MaxPoolExampleBackward(const PoolShape& shape, const Operands& io) {
  const int channels = shape.input.channels;
  std::fill_n(io.input_gradient, shape.input.size(), 0.0F);
  ForEachWindowPixel(
      shape, [&](ptrdiff_t output, ptrdiff_t input, float pixel) __attribute__((always_inline)) {
        const float* gradients = io.output_gradient + output;
        const float* winners = io.saved + output;
        float* sums = io.input_gradient + input;
#pragma omp simd
        for (int c = 0; c < channels; ++c) {
          const float gradient = gradients[c];
          sums[c] += winners[c] == pixel ? gradient : 0;
        }
      });
}

}  // namespace gradwire
