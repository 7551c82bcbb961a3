#include "models/kernels/cpu/lrn.h"

#include <algorithm>
#include <cmath>

#include "common/base/vectorized.h"

namespace gradwire {
namespace {

constexpr int kLrnBlock = 2048;  // floats

// Calls finish(i, sum) for each value i of an example. The sum adds term(j) over shape.size
// neighbouring channels j, starting `before` channels below i.
template <typename Term, typename Finish>
[[gnu::always_inline]] inline void SumNearbyChannels(const LrnShape& shape, int before, Term term,
                                                     Finish finish) {
  const int channels = shape.image.channels;
  const int step = channels + shape.size - 1;
  const size_t pixels = shape.image.size() / channels;
  // Many pixels are laid out with zeros between them, so that the sums are long loops without
  // bounds checks.
  alignas(64) float terms[kLrnBlock];
  alignas(64) float sums[kLrnBlock];
  std::fill_n(terms, kLrnBlock, 0.0F);
  for (size_t first = 0; first < pixels; first += kLrnBlock / step) {
    const int count = static_cast<int>(std::min<size_t>(kLrnBlock / step, pixels - first));
    for (int pixel = 0; pixel < count; ++pixel) {
      float* to = terms + pixel * step + before;
#pragma omp simd
      for (int c = 0; c < channels; ++c) to[c] = term((first + pixel) * channels + c);
    }
    const int length = (count - 1) * step + channels;
    std::copy_n(terms, length, sums);
    int k = 1;
    for (; k + 4 <= shape.size; k += 4) {
      const float* from = terms + k;
#pragma omp simd
      for (int i = 0; i < length; ++i)
        sums[i] += (from[i] + from[i + 1]) + (from[i + 2] + from[i + 3]);
    }
    for (; k < shape.size; ++k) {
#pragma omp simd
      for (int i = 0; i < length; ++i) sums[i] += terms[k + i];
    }
    for (int pixel = 0; pixel < count; ++pixel) {
      const float* from = sums + pixel * step;
#pragma omp simd
      for (int c = 0; c < channels; ++c) finish((first + pixel) * channels + c, from[c]);
    }
  }
}

// Calls run(a function that raises a number to the power `beta`).
template <typename Run>
[[gnu::always_inline]] inline void WithPower(float beta, Run run) {
  if (beta == 0.75F) {
    run([](float x) __attribute__((always_inline)) {
      const float root = std::sqrt(x);
      return root * std::sqrt(root);
    });
  } else {
    run([beta](float x) { return std::pow(x, beta); });
  }
}

}  // namespace

bool FastLrnSupports(const LrnShape& shape) {
  return shape.image.channels <= kLrnBlock - shape.size;
}

GRADWIRE_VECTORIZED
void LrnExampleForward(const LrnShape& shape, const Operands& io) {
  const float bias = shape.bias;
  const float factor = shape.sum_factor();
  const float* input = io.input;
  float* output = io.output;
  float* saved = io.saved;
  WithPower(
      shape.beta, [&](auto power) __attribute__((always_inline)) {
        SumNearbyChannels(
            shape, shape.before(),
            [=](size_t i) __attribute__((always_inline)) { return input[i] * input[i]; },
            [=](size_t i, float sum) __attribute__((always_inline)) {
              const float base = bias + factor * sum;
              saved[i] = base;
              output[i] = input[i] / power(base);
            });
      });
}

GRADWIRE_VECTORIZED
void LrnExampleBackward(const LrnShape& shape, const Operands& io) {
  const float factor = 2 * shape.sum_factor() * shape.beta;
  const float* input = io.input;
  const float* output = io.output;
  const float* saved = io.saved;
  const float* from = io.output_gradient;
  float* to = io.input_gradient;
  WithPower(
      shape.beta, [&](auto power) __attribute__((always_inline)) {
        SumNearbyChannels(
            shape, shape.after(),
            [=](size_t i) __attribute__((always_inline)) { return from[i] * output[i] / saved[i]; },
            [=](size_t i, float sum) __attribute__((always_inline)) {
              to[i] = from[i] / power(saved[i]) - factor * input[i] * sum;
            });
      });
}

}  // namespace gradwire
