#include "models/kernels/reference/reference_backend.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "common/base/random.h"

namespace gradwire {
namespace {

// Where one value of an (N, H, W, C) array lies.
struct Position {
  size_t example;
  int y;
  int x;
  int channel;
};

size_t IndexOf(ImageShape shape, Position at) {
  return ((at.example * shape.height + at.y) * shape.width + at.x) * shape.channels + at.channel;
}

// Calls visit(index, position) for each value of an (N, H, W, C) array, in order.
template <typename Visit>
void ForEachValue(size_t batch, ImageShape shape, Visit visit) {
  size_t index = 0;
  for (size_t example = 0; example < batch; ++example) {
    for (int y = 0; y < shape.height; ++y) {
      for (int x = 0; x < shape.width; ++x) {
        for (int c = 0; c < shape.channels; ++c) visit(index++, Position{example, y, x, c});
      }
    }
  }
}

// Calls visit(weight index, input index) for each product in one output of a convolution. Padding
// has no input index.
template <typename Visit>
void ForEachProduct(const ConvolutionShape& shape, Position output, Visit visit) {
  size_t weight = output.channel * shape.filter_size();
  const ConvolutionShape group = shape.group();
  const int first = output.channel / group.filters * group.input.channels;
  for (int channel = first; channel < first + group.input.channels; ++channel) {
    for (int i = 0; i < shape.kernel; ++i) {
      for (int j = 0; j < shape.kernel; ++j) {
        const int y = output.y * shape.stride + i - shape.padding;
        const int x = output.x * shape.stride + j - shape.padding;
        std::optional<size_t> input;
        if (y >= 0 && y < shape.input.height && x >= 0 && x < shape.input.width) {
          input = IndexOf(shape.input, {output.example, y, x, channel});
        }
        visit(weight++, input);
      }
    }
  }
}

// A dense layer is a convolution over one pixel.
ConvolutionShape AsConvolution(const DenseShape& shape) {
  return {.input = {1, 1, shape.inputs}, .filters = shape.outputs, .relu = shape.relu};
}

size_t WindowStart(const PoolShape& shape, Position output) {
  return IndexOf(shape.input, {output.example, shape.RowsOf(output.y).begin,
                               shape.ColumnsOf(output.x).begin, output.channel});
}

// Calls visit(how many pixels it lies after WindowStart) for each pixel of the image under a
// window.
template <typename Visit>
void ForEachPixelUnder(const PoolShape& shape, Position output, Visit visit) {
  const PoolShape::Reach rows = shape.RowsOf(output.y);
  const PoolShape::Reach columns = shape.ColumnsOf(output.x);
  for (int i = 0; i < rows.end - rows.begin; ++i) {
    for (int j = 0; j < columns.end - columns.begin; ++j) visit(i * shape.input.width + j);
  }
}

float WindowSize(const PoolShape& shape, Position output) {
  return static_cast<float>(shape.RowsOf(output.y).padded * shape.ColumnsOf(output.x).padded);
}

}  // namespace

void ReferenceBackend::ConvolutionForward(const ConvolutionShape& shape, const Operands& io) const {
  ForEachValue(io.batch, shape.output(), [&](size_t output, Position at) {
    double sum = io.bias[at.channel];
    ForEachProduct(shape, at, [&](size_t weight, std::optional<size_t> input) {
      sum += double{io.weight[weight]} * (input ? io.input[*input] : 0);
    });
    const auto value = static_cast<float>(sum);
    io.output[output] = shape.relu ? Relu(value) : value;
  });
}

void ReferenceBackend::ConvolutionBackward(const ConvolutionShape& shape,
                                           const Operands& io) const {
  if (io.weight_gradient)
    std::fill_n(io.weight_gradient, shape.filters * shape.filter_size(), 0.0F);
  std::fill_n(io.bias_gradient, shape.filters, 0.0F);
  if (io.input_gradient) std::fill_n(io.input_gradient, io.batch * shape.input.size(), 0.0F);
  ForEachValue(io.batch, shape.output(), [&](size_t output, Position at) {
    float gradient = io.output_gradient[output];
    if (shape.relu) gradient = ReluGradient(io.output[output], gradient);
    io.bias_gradient[at.channel] += gradient;
    ForEachProduct(shape, at, [&](size_t weight, std::optional<size_t> input) {
      if (!input) return;
      if (io.weight_gradient) io.weight_gradient[weight] += gradient * io.input[*input];
      if (io.input_gradient) io.input_gradient[*input] += gradient * io.weight[weight];
    });
  });
}

void ReferenceBackend::DenseForward(const DenseShape& shape, const Operands& io) const {
  ReferenceBackend::ConvolutionForward(AsConvolution(shape), io);
}

void ReferenceBackend::DenseBackward(const DenseShape& shape, const Operands& io) const {
  for (size_t i = 0; shape.relu && i < static_cast<size_t>(io.batch) * shape.outputs; ++i) {
    io.output_gradient[i] = ReluGradient(io.output[i], io.output_gradient[i]);
  }
  ReferenceBackend::ConvolutionBackward(AsConvolution(shape), io);
}

void ReferenceBackend::MaxPoolForward(const PoolShape& shape, const Operands& io) const {
  ForEachValue(io.batch, shape.output(), [&](size_t output, Position at) {
    const float* window = io.input + WindowStart(shape, at);
    const auto value = [&](int pixel) { return window[pixel * shape.input.channels]; };
    int winner = 0;
    ForEachPixelUnder(shape, at, [&](int pixel) {
      if (value(pixel) > value(winner) || std::isnan(value(pixel))) winner = pixel;
    });
    io.output[output] = value(winner);
    io.saved[output] = static_cast<float>(winner);
  });
}

void ReferenceBackend::MaxPoolBackward(const PoolShape& shape, const Operands& io) const {
  std::fill_n(io.input_gradient, io.batch * shape.input.size(), 0.0F);
  ForEachValue(io.batch, shape.output(), [&](size_t output, Position at) {
    float* window = io.input_gradient + WindowStart(shape, at);
    window[static_cast<int>(io.saved[output]) * shape.input.channels] += io.output_gradient[output];
  });
}

void ReferenceBackend::AveragePoolForward(const PoolShape& shape, const Operands& io) const {
  ForEachValue(io.batch, shape.output(), [&](size_t output, Position at) {
    const float* window = io.input + WindowStart(shape, at);
    float sum = 0;
    ForEachPixelUnder(shape, at, [&](int pixel) { sum += window[pixel * shape.input.channels]; });
    io.output[output] = sum / WindowSize(shape, at);
  });
}

void ReferenceBackend::AveragePoolBackward(const PoolShape& shape, const Operands& io) const {
  std::fill_n(io.input_gradient, io.batch * shape.input.size(), 0.0F);
  ForEachValue(io.batch, shape.output(), [&](size_t output, Position at) {
    float* window = io.input_gradient + WindowStart(shape, at);
    const float part = io.output_gradient[output] / WindowSize(shape, at);
    ForEachPixelUnder(shape, at, [&](int pixel) { window[pixel * shape.input.channels] += part; });
  });
}

void ReferenceBackend::ReluForward(size_t size, const Operands& io) const {
  for (size_t i = 0; i < io.batch * size; ++i) io.output[i] = Relu(io.input[i]);
}

void ReferenceBackend::ReluBackward(size_t size, const Operands& io) const {
  for (size_t i = 0; i < io.batch * size; ++i) {
    io.input_gradient[i] = ReluGradient(io.output[i], io.output_gradient[i]);
  }
}

void ReferenceBackend::Dropout(const DropoutMask& mask, size_t size, const float* from,
                               float* to) const {
  const float scale = 1 / (1 - mask.rate);
  for (const uint64_t example_key : mask.noise_keys) {
    const uint64_t key = RandomBits(example_key, mask.layer);
    for (size_t i = 0; i < size; ++i) {
      const bool kept = UnitFloat(RandomBits(key, i)) >= mask.rate;
      *to++ = *from++ * scale * static_cast<float>(kept);
    }
  }
}

void ReferenceBackend::Copy(size_t size, const float* from, float* to) const {
  std::copy_n(from, size, to);
}

void ReferenceBackend::Transpose(int batch, int rows, int columns, const float* from,
                                 float* to) const {
  ForEachValue(batch, {columns, rows, 1}, [&](size_t index, Position at) {
    to[index] = from[IndexOf({rows, columns, 1}, {at.example, at.x, at.y, 0})];
  });
}

Score ReferenceBackend::SoftmaxLossForward(int classes, std::span<const int32_t> labels,
                                           const Operands& io) const {
  // Smaller probabilities count as zero: they would breed subnormal gradients, which are slow.
  constexpr float kLowestExponent = -50;
  Score score{.examples = io.batch};
  for (size_t example = 0; example < labels.size(); ++example) {
    const float* logits = io.input + example * classes;
    float* probabilities = io.output + example * classes;
    const float* best = std::max_element(logits, logits + classes);
    float sum = 0;
    for (int i = 0; i < classes; ++i) {
      const float exponent = logits[i] - *best;
      probabilities[i] = exponent < kLowestExponent ? 0 : std::exp(exponent);
      sum += std::isfinite(exponent) ? probabilities[i] : NAN;
    }
    for (int i = 0; i < classes; ++i) probabilities[i] /= sum;
    score.loss_sum += std::log(sum) + (*best - logits[labels[example]]);
    score.correct += best - logits == labels[example];
  }
  return score;
}

void ReferenceBackend::SoftmaxLossBackward(int classes, std::span<const int32_t> labels,
                                           float scale, const Operands& io) const {
  ForEachValue(io.batch, {1, 1, classes}, [&](size_t index, Position at) {
    const auto target = static_cast<float>(at.channel == labels[at.example]);
    io.input_gradient[index] = scale * (io.output[index] - target);
  });
}

}  // namespace gradwire
