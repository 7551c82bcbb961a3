#include <algorithm>
#include <cmath>

#include "models/kernels/reference/reference_backend.h"

namespace gradwire {
namespace {

// The sum of term(index) over the channels of one pixel, from `before` below `index` to `after`
// above it.
template <typename Term>
double SumNearby(size_t index, size_t channels, size_t before, size_t after, Term term) {
  const size_t channel = index % channels;
  double sum = 0;
  for (size_t c = channel - std::min(channel, before); c <= channel + after && c < channels; ++c)
    sum += term(index - channel + c);
  return sum;
}

// The mean of term(index) over one channel of a batch.
template <typename Term>
double ChannelMean(const BatchNormShape& shape, int batch, int channel, Term term) {
  double sum = 0;
  for (size_t i = channel; i < batch * shape.image.size(); i += shape.image.channels)
    sum += term(i);
  return sum / static_cast<double>(shape.rows(batch));
}

}  // namespace

void ReferenceBackend::LrnForward(const LrnShape& shape, const Operands& io) const {
  for (size_t i = 0; i < io.batch * shape.image.size(); ++i) {
    const double squares = SumNearby(i, shape.image.channels, shape.before(), shape.after(),
                                     [&](size_t j) { return io.input[j] * io.input[j]; });
    io.saved[i] = static_cast<float>(shape.bias + shape.sum_factor() * squares);
    io.output[i] = io.input[i] / std::pow(io.saved[i], shape.beta);
  }
}

void ReferenceBackend::LrnBackward(const LrnShape& shape, const Operands& io) const {
  for (size_t i = 0; i < io.batch * shape.image.size(); ++i) {
    const double through_divisors =
        SumNearby(i, shape.image.channels, shape.after(), shape.before(),
                  [&](size_t j) { return io.output_gradient[j] * io.output[j] / io.saved[j]; });
    io.input_gradient[i] =
        io.output_gradient[i] / std::pow(io.saved[i], shape.beta) -
        2 * shape.sum_factor() * shape.beta * io.input[i] * static_cast<float>(through_divisors);
  }
}

void ReferenceBackend::BatchNormForward(const BatchNormShape& shape, bool training,
                                        const Operands& io) const {
  const int channels = shape.image.channels;
  for (int c = 0; c < channels; ++c) {
    double mean = io.running_mean[c];
    double variance = std::max(io.running_variance[c], 0.0F);
    if (training) {
      mean = ChannelMean(shape, io.batch, c, [&](size_t i) { return io.input[i]; });
      variance = ChannelMean(shape, io.batch, c,
                             [&](size_t i) { return (io.input[i] - mean) * (io.input[i] - mean); });
      io.saved[c] = static_cast<float>(mean);
      io.saved[channels + c] = static_cast<float>(variance);
    }
    const bool sound = std::isfinite(io.running_mean[c]) && std::isfinite(io.running_variance[c]);
    for (size_t i = c; i < io.batch * shape.image.size(); i += channels) {
      const double normal =
          sound ? (io.input[i] - mean) / std::sqrt(variance + shape.epsilon) : NAN;
      const auto value = static_cast<float>(normal * io.weight[c] + io.bias[c]);
      io.output[i] = shape.relu ? Relu(value) : value;
    }
  }
}

void ReferenceBackend::BatchNormBackward(const BatchNormShape& shape, float share,
                                         const Operands& io) const {
  const int channels = shape.image.channels;
  const auto rows = static_cast<double>(shape.rows(io.batch));
  for (int c = 0; c < channels; ++c) {
    const double mean = io.saved[c];
    const double variance = io.saved[channels + c];
    const double deviation = std::sqrt(variance + shape.epsilon);
    const auto normal = [&](size_t i) { return (io.input[i] - mean) / deviation; };
    const auto gradient = [&](size_t i) {
      return shape.relu ? ReluGradient(io.output[i], io.output_gradient[i]) : io.output_gradient[i];
    };
    const double mean_gradient = ChannelMean(shape, io.batch, c, gradient);
    const double mean_product =
        ChannelMean(shape, io.batch, c, [&](size_t i) { return gradient(i) * normal(i); });
    io.bias_gradient[c] = static_cast<float>(rows * mean_gradient);
    io.weight_gradient[c] = static_cast<float>(rows * mean_product);
    io.running_mean_gradient[c] = share * static_cast<float>(io.running_mean[c] - mean);
    io.running_variance_gradient[c] =
        rows == 1
            ? 0
            : share * static_cast<float>(io.running_variance[c] - variance * rows / (rows - 1));
    for (size_t i = c; io.input_gradient && i < io.batch * shape.image.size(); i += channels) {
      io.input_gradient[i] = static_cast<float>(
          io.weight[c] / deviation * (gradient(i) - mean_gradient - normal(i) * mean_product));
    }
  }
}

}  // namespace gradwire
