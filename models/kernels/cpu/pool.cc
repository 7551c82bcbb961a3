#include "models/kernels/cpu/pool.h"

#include <algorithm>
#include <cmath>

#include "models/kernels/cpu/simd.h"

namespace gradwire {
namespace {

// The part of a window that lies in the image, at some channel.
struct PoolWindow {
  ptrdiff_t output;  // the offset of its output
  ptrdiff_t input;   // the offset of its first pixel
  int rows;
  int columns;
  int image_width;
  int channels;
  float padded_size;

  // Calls visit(offset in the input, pixel's number as `saved` stores it) for each pixel.
  template <typename Visit>
  [[gnu::always_inline]] void ForEachPixel(Visit visit) const {
    for (int i = 0; i < rows; ++i) {
      for (int pixel = i * image_width; pixel < i * image_width + columns; ++pixel)
        visit(input + ptrdiff_t{pixel} * channels, static_cast<float>(pixel));
    }
  }
};

// Calls Pass::Apply<width>(window, io) for each vector of channels of each window.
template <typename Pass>
struct OverWindows {
  template <int kWidth>
  [[gnu::always_inline]] static void Run(PoolShape shape, Operands io) {
    const ImageShape out = shape.output();
    ptrdiff_t output = 0;
    for (int y = 0; y < out.height; ++y) {
      const PoolShape::Range rows = shape.RowsOf(y);
      for (int x = 0; x < out.width; ++x) {
        const PoolShape::Range columns = shape.ColumnsOf(x);
        PoolWindow window{
            output,
            (ptrdiff_t{rows.begin} * shape.input.width + columns.begin) * out.channels,
            rows.end - rows.begin,
            columns.end - columns.begin,
            shape.input.width,
            out.channels,
            static_cast<float>(rows.padded * columns.padded)};
        output += out.channels;
        for (; window.output + kWidth <= output; window.output += kWidth, window.input += kWidth)
          Pass::template Apply<kWidth>(window, io);
        for (; window.output < output; ++window.output, ++window.input)
          Pass::template Apply<1>(window, io);
      }
    }
  }
};

struct MaxPoolOutput {
  template <int kWidth>
  [[gnu::always_inline]] static void Apply(const PoolWindow& window, const Operands& io) {
    using S = Simd<kWidth>;
    auto best = S::Load(io.input + window.input);
    typename S::Vector winners{};
    // NaN is tracked separately, because GCC does not vectorise two joined comparisons for AVX-512.
    auto last_nan = S::Fill(-1);
    window.ForEachPixel([&](ptrdiff_t input, float pixel) __attribute__((always_inline)) {
      const auto values = S::Load(io.input + input);
      winners = values > best ? S::Fill(pixel) : winners;
      best = values > best ? values : best;
      last_nan = values != values ? S::Fill(pixel) : last_nan;  // NOLINT(misc-redundant-expression)
    });
    S::Store(io.output + window.output, last_nan < 0 ? best : S::Fill(NAN));
    S::Store(io.saved + window.output, last_nan < 0 ? winners : last_nan);
  }
};

struct MaxPoolGradient {
  template <int kWidth>
  [[gnu::always_inline]] static void Apply(const PoolWindow& window, const Operands& io) {
    using S = Simd<kWidth>;
    const auto gradients = S::Load(io.output_gradient + window.output);
    const auto winners = S::Load(io.saved + window.output);
    window.ForEachPixel([&](ptrdiff_t input, float pixel) __attribute__((always_inline)) {
      float* sums = io.input_gradient + input;
      S::Store(sums, S::Load(sums) + (winners == pixel ? gradients : S::Fill(0)));
    });
  }
};

struct AveragePoolOutput {
  template <int kWidth>
  [[gnu::always_inline]] static void Apply(const PoolWindow& window, const Operands& io) {
    using S = Simd<kWidth>;
    typename S::Vector sums{};
    window.ForEachPixel([&](ptrdiff_t input, float)
                            __attribute__((always_inline)) { sums += S::Load(io.input + input); });
    S::Store(io.output + window.output, sums / window.padded_size);
  }
};

struct AveragePoolGradient {
  template <int kWidth>
  [[gnu::always_inline]] static void Apply(const PoolWindow& window, const Operands& io) {
    using S = Simd<kWidth>;
    const auto parts = S::Load(io.output_gradient + window.output) / window.padded_size;
    window.ForEachPixel([&](ptrdiff_t input, float) __attribute__((always_inline)) {
      float* sums = io.input_gradient + input;
      S::Store(sums, S::Load(sums) + parts);
    });
  }
};

}  // namespace

void MaxPoolExampleForward(const PoolShape& shape, const Operands& io) {
  RunVectorized<OverWindows<MaxPoolOutput>>(shape, io);
}

void MaxPoolExampleBackward(const PoolShape& shape, const Operands& io) {
  std::fill_n(io.input_gradient, shape.input.size(), 0.0F);
  RunVectorized<OverWindows<MaxPoolGradient>>(shape, io);
}

void AveragePoolExampleForward(const PoolShape& shape, const Operands& io) {
  RunVectorized<OverWindows<AveragePoolOutput>>(shape, io);
}

void AveragePoolExampleBackward(const PoolShape& shape, const Operands& io) {
  std::fill_n(io.input_gradient, shape.input.size(), 0.0F);
  RunVectorized<OverWindows<AveragePoolGradient>>(shape, io);
}

}  // namespace gradwire
