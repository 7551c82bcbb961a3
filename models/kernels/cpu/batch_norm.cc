#include "models/kernels/cpu/batch_norm.h"

#include <algorithm>
#include <cmath>

#include "common/base/vectorized.h"
#include "models/kernels/cpu/parallel.h"
#include "models/kernels/cpu/simd.h"

namespace gradwire {
namespace {

// A range of channels, over all the pixels of a batch.
struct ChannelBand {
  static constexpr int kWidest = 16 * kPanel;

  size_t rows;
  int channels;  // of the whole image
  int first;
  int width;

  // Calls visit(index in the batch, channel within the band), row by row.
  template <typename Visit>
  [[gnu::always_inline]] void ForEachValue(Visit visit) const {
    for (size_t start = first; start < rows * channels; start += channels) {
#pragma omp simd
      for (int c = 0; c < width; ++c) visit(start + c, c);
    }
  }
};

template <typename Run>
void ForEachBand(const BatchNormShape& shape, int batch, int threads, Run run) {
  constexpr size_t kMultiplyAddsPerValue = 16;
  threads = ThreadsWorthWaking(threads, batch * shape.image.size() * kMultiplyAddsPerValue);
  const int channels = shape.image.channels;
  const int panels = CeilDiv(channels, kPanel);
  const EvenSplit bands{panels,
                        std::clamp(threads, CeilDiv(channels, ChannelBand::kWidest), panels)};
  ParallelFor(threads, bands.parts, [&](int band, int) {
    const int first = bands.begin(band) * kPanel;
    run(ChannelBand{shape.rows(batch), channels, first,
                    std::min(bands.size(band) * kPanel, channels - first)});
  });
}

GRADWIRE_VECTORIZED
void SaveMoments(ChannelBand band, const float* input, float* saved) {
  // Values are taken relative to the first row, so that a large mean does not swamp the variance.
  const float* origin = input + band.first;
  double sums[ChannelBand::kWidest] = {};
  double squares[ChannelBand::kWidest] = {};
  band.ForEachValue([&](size_t i, int c) __attribute__((always_inline)) {
    const double value = input[i] - origin[c];
    sums[c] += value;
    squares[c] += value * value;
  });
  const auto rows = static_cast<double>(band.rows);
  for (int c = 0; c < band.width; ++c) {
    const double mean = sums[c] / rows;
    saved[band.first + c] = static_cast<float>(origin[c] + mean);
    saved[band.channels + band.first + c] = static_cast<float>(squares[c] / rows - mean * mean);
  }
}

GRADWIRE_VECTORIZED
void NormalizeBand(BatchNormShape shape, ChannelBand band, const float* means,
                   const float* variances, Operands io) {
  float factors[ChannelBand::kWidest];
  for (int c = 0, at = band.first; c < band.width; ++c, ++at) {
    const bool finite =
        std::isfinite(io.running_mean[at]) && std::isfinite(io.running_variance[at]);
    factors[c] =
        finite ? io.weight[at] / std::sqrt(std::max(variances[at], 0.0F) + shape.epsilon) : NAN;
  }
  means += band.first;
  const float* bias = io.bias + band.first;
  band.ForEachValue([&](size_t i, int c) __attribute__((always_inline)) {
    const float value = (io.input[i] - means[c]) * factors[c] + bias[c];
    io.output[i] = shape.relu ? Relu(value) : value;
  });
}

GRADWIRE_VECTORIZED
void BackwardBand(BatchNormShape shape, ChannelBand band, float share, Operands io) {
  const float* means = io.saved + band.first;
  const float* variances = means + band.channels;
  if (shape.relu) {
    band.ForEachValue([&](size_t i, int) __attribute__((always_inline)) {
      io.output_gradient[i] = ReluGradient(io.output[i], io.output_gradient[i]);
    });
  }
  double sums[ChannelBand::kWidest] = {};
  double products[ChannelBand::kWidest] = {};
  band.ForEachValue([&](size_t i, int c) __attribute__((always_inline)) {
    sums[c] += io.output_gradient[i];
    products[c] += io.output_gradient[i] * (io.input[i] - means[c]);
  });

  const auto rows = static_cast<float>(band.rows);
  float factors[ChannelBand::kWidest];
  float offsets[ChannelBand::kWidest];
  float slopes[ChannelBand::kWidest];
  for (int c = 0, at = band.first; c < band.width; ++c, ++at) {
    const float deviation = std::sqrt(variances[c] + shape.epsilon);
    io.bias_gradient[at] = static_cast<float>(sums[c]);
    io.weight_gradient[at] = static_cast<float>(products[c]) / deviation;
    io.running_mean_gradient[at] = share * (io.running_mean[at] - means[c]);
    io.running_variance_gradient[at] =
        band.rows == 1 ? 0 : share * (io.running_variance[at] - variances[c] * rows / (rows - 1));
    factors[c] = io.weight[at] / deviation;
    offsets[c] = io.bias_gradient[at] / rows;
    slopes[c] = io.weight_gradient[at] / rows / deviation;
  }
  if (!io.input_gradient) return;
  band.ForEachValue([&](size_t i, int c) __attribute__((always_inline)) {
    io.input_gradient[i] =
        factors[c] * (io.output_gradient[i] - offsets[c] - (io.input[i] - means[c]) * slopes[c]);
  });
}

}  // namespace

void FastBatchNormForward(const BatchNormShape& shape, bool training, const Operands& io,
                          int threads) {
  ForEachBand(shape, io.batch, threads, [&](ChannelBand band) {
    if (!training) return NormalizeBand(shape, band, io.running_mean, io.running_variance, io);
    SaveMoments(band, io.input, io.saved);
    NormalizeBand(shape, band, io.saved, io.saved + band.channels, io);
  });
}

void FastBatchNormBackward(const BatchNormShape& shape, float share, const Operands& io,
                           int threads) {
  ForEachBand(shape, io.batch, threads,
              [&](ChannelBand band) { BackwardBand(shape, band, share, io); });
}

}  // namespace gradwire
