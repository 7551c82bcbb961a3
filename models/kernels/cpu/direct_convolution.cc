#include "models/kernels/cpu/direct_convolution.h"

#include <algorithm>

#include "common/base/arithmetic.h"
#include "common/base/vectorized.h"
#include "models/kernels/cpu/simd.h"

namespace gradwire {
namespace {

// A grid of positions in a padded image, numbered row by row. It is either the top left corners of
// all windows, or the taps (the positions under the filter) of one window.
struct PositionGrid {
  int rows;
  int columns;
  ptrdiff_t row_step;
  ptrdiff_t column_step;

  int size() const { return rows * columns; }
  ptrdiff_t Offset(int index) const {
    return index / columns * row_step + index % columns * column_step;
  }
};

PositionGrid Corners(const ConvolutionShape& shape, ptrdiff_t padded_row) {
  const ImageShape output = shape.output();
  return {output.height, output.width, shape.stride * padded_row,
          ptrdiff_t{shape.stride} * shape.input.channels};
}

PositionGrid Taps(const ConvolutionShape& shape, ptrdiff_t padded_row) {
  return {shape.kernel, shape.kernel * shape.input.channels, padded_row, 1};
}

// c(i, j) = start(i, j) + the sum over k of image[outer(i) + inner(k)] b(k, j). If `outer` is the
// corners and `inner` the taps, this is a convolution. The other way round, it is the weight
// gradient.
struct WindowProduct {
  static constexpr int kRows = 6;
  static constexpr int kWidestTile = 2 * kPanel;

  const float* image;
  PositionGrid outer;
  PositionGrid inner;
  const float* b;
  int b_columns;  // a multiple of kWidestTile
  const float* start;
  ptrdiff_t start_step;
  float* c;
  int c_columns;  // at most b_columns
  bool relu;

  template <int kWidth>
  [[gnu::always_inline]] static void Run(WindowProduct p) {
    for (int row = 0; row < p.outer.size(); row += kRows) {
      // Rows past the end repeat the last one, and are not stored.
      const int rows = std::min(kRows, p.outer.size() - row);
      const float* a[kRows];
      for (int i = 0; i < kRows; ++i) a[i] = p.image + p.outer.Offset(row + std::min(i, rows - 1));
      for (int column = 0; column < p.c_columns; column += 2 * kWidth)
        Tile<kWidth>(p, a, row, rows, column);
    }
  }

  template <int kWidth>
  [[gnu::always_inline]] static void Tile(const WindowProduct& p, const float* const* a, int row,
                                          int rows, int column) {
    using S = Simd<kWidth>;
    typename S::Vector sums[kRows][2] = {};
    const float* b = p.b + column;
    for (int y = 0; y < p.inner.rows; ++y) {
      ptrdiff_t k = y * p.inner.row_step;
      for (int x = p.inner.columns; x > 0; --x, k += p.inner.column_step, b += p.b_columns) {
        const typename S::Vector left = S::Load(b);
        const typename S::Vector right = S::Load(b + kWidth);
#pragma GCC unroll 6
        for (int i = 0; i < kRows; ++i) {
          sums[i][0] += a[i][k] * left;
          sums[i][1] += a[i][k] * right;
        }
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      if (i == rows) break;
#pragma GCC unroll 2
      for (int j = 0; j < 2; ++j) {
        const int first = column + j * kWidth;
        auto values = sums[i][j] + S::Load(p.start + (row + i) * p.start_step + first);
        // NOLINTNEXTLINE(misc-redundant-expression): as in Relu()
        if (p.relu) values = (values > 0 ? values : S::Fill(0)) + (values - values);
        float* to = p.c + ptrdiff_t{row + i} * p.c_columns;
        if (first + kWidth <= p.c_columns) {
          S::Store(to + first, values);
        } else {
          for (int lane = 0; first + lane < p.c_columns; ++lane) to[first + lane] = values[lane];
        }
      }
    }
  }
};

// Takes one example's output gradient back through any ReLU, copies it to rows of `columns` floats,
// and adds those rows to `sums`.
GRADWIRE_VECTORIZED
void TakeOutputGradient(const ConvolutionShape& shape, const float* output, const float* gradient,
                        int columns, float* to, float* sums) {
  const int filters = shape.filters;
  const bool relu = shape.relu;
  for (const float* end = output + shape.output().size(); output < end;
       output += filters, gradient += filters, to += columns) {
#pragma omp simd
    for (int j = 0; j < filters; ++j) {
      const float value = ReluGradient(relu ? output[j] : 1, gradient[j]);
      to[j] = value;
      sums[j] += value;
    }
  }
}

// The backward pass sums each part of the batch by itself, and then adds the parts in order. The
// parts do not depend on the number of threads, so neither does the gradient. Large filters get
// fewer parts, because each part has its own copy of the gradient.
int MostParts(size_t matrix_size) {
  constexpr size_t kFloatsOfAllParts = size_t{1} << 22;
  return static_cast<int>(std::clamp<size_t>(kFloatsOfAllParts / matrix_size, 8, 128));
}

}  // namespace

DirectConvolution::DirectConvolution(const ConvolutionShape& shape, const Operands& io, int threads)
    : shape_(shape),
      io_(io),
      threads_(threads),
      columns_(CeilDiv(shape.filters, WindowProduct::kWidestTile) * WindowProduct::kWidestTile),
      padded_row_(ptrdiff_t{shape.input.width + 2 * shape.padding} * shape.input.channels),
      matrix_size_((shape.filter_size() + 1) * columns_),
      padded_size_(
          DivideRoundingUp<size_t>(padded_row_ * (shape.input.height + 2 * shape.padding), kPanel) *
          kPanel),
      pixels_size_(shape.output().size() / shape.filters * columns_),
      parts_{io.batch, std::min(io.batch, MostParts(matrix_size_))} {}

// Calls visit(index in the layer's weights, index in weights()).
template <typename Visit>
void DirectConvolution::ForEachWeight(Visit visit) const {
  const int channels = shape_.input.channels;
  size_t index = 0;
  for (int filter = 0; filter < shape_.filters; ++filter) {
    for (int channel = 0; channel < channels; ++channel) {
      for (size_t tap = channel; tap < shape_.filter_size(); tap += channels)
        visit(index++, tap * columns_ + filter);
    }
  }
}

void DirectConvolution::Pad(int example, float* padded) const {
  const ImageShape image = shape_.input;
  const ptrdiff_t row = ptrdiff_t{image.width} * image.channels;
  std::fill_n(padded, padded_size_, 0.0F);
  padded += shape_.padding * (padded_row_ + image.channels);
  for (int y = 0; y < image.height; ++y)
    std::copy_n(io_.input + example * image.size() + y * row, row, padded + y * padded_row_);
}

void DirectConvolution::Forward() const {
  float* bias = weights() + matrix_size_ - columns_;
  std::fill_n(weights(), matrix_size_, 0.0F);
  ForEachWeight([&](size_t from, size_t to) { weights()[to] = io_.weight[from]; });
  std::copy_n(io_.bias, shape_.filters, bias);
  ParallelFor(threads_, io_.batch, [&](int example, int thread) {
    float* padded = PaddedInput(thread);
    Pad(example, padded);
    RunVectorized<WindowProduct>(WindowProduct{.image = padded,
                                               .outer = Corners(shape_, padded_row_),
                                               .inner = Taps(shape_, padded_row_),
                                               .b = weights(),
                                               .b_columns = columns_,
                                               .start = bias,
                                               .start_step = 0,
                                               .c = io_.output + example * shape_.output().size(),
                                               .c_columns = shape_.filters,
                                               .relu = shape_.relu});
  });
}

void DirectConvolution::Backward() const {
  const size_t bias = matrix_size_ - columns_;
  // The columns past the last filter are multiplied too, so they must hold ordinary numbers.
  ParallelFor(threads_, threads_,
              [&](int thread, int) { std::fill_n(PixelGradients(thread), pixels_size_, 0.0F); });
  ParallelFor(threads_, parts_.parts, [&](int part, int thread) {
    float* sums = PartSums(part);
    std::fill_n(sums, matrix_size_, 0.0F);
    for (int example = parts_.begin(part); example < parts_.begin(part + 1); ++example) {
      const size_t offset = example * shape_.output().size();
      Pad(example, PaddedInput(thread));
      TakeOutputGradient(shape_, io_.output + offset, io_.output_gradient + offset, columns_,
                         PixelGradients(thread), sums + bias);
      RunVectorized<WindowProduct>(WindowProduct{.image = PaddedInput(thread),
                                                 .outer = Taps(shape_, padded_row_),
                                                 .inner = Corners(shape_, padded_row_),
                                                 .b = PixelGradients(thread),
                                                 .b_columns = columns_,
                                                 .start = sums,
                                                 .start_step = columns_,
                                                 .c = sums,
                                                 .c_columns = columns_,
                                                 .relu = false});
    }
  });
  float* sums = PartSums(0);
  for (int part = 1; part < parts_.parts; ++part) {
    const float* more = PartSums(part);
    for (size_t i = 0; i < matrix_size_; ++i) sums[i] += more[i];
  }
  ForEachWeight([&](size_t to, size_t from) { io_.weight_gradient[to] = sums[from]; });
  std::copy_n(sums + bias, shape_.filters, io_.bias_gradient);
}

}  // namespace gradwire
