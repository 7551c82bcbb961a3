#include "optim/array_math.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "common/base/arithmetic.h"
#include "common/base/vectorized.h"
#include "models/kernels/gpu/launch.h"
#include "models/kernels/gpu/memory.h"
#include "optim/flush_denormals.h"

namespace gradwire {

// A block is a square of GROUP_SIZE x GROUP_SIZE floats. Its squared values are summed down each
// column, and then across the columns. The sums of the blocks are added in double precision.
const char* const kArrayMathSource = R"(
KERNEL SumBlocks(unsigned size, GLOBAL const float* values, unsigned first_sum, GLOBAL float* sums) {
  LOCAL float columns[GROUP_SIZE];
  float sum = 0;
  for (unsigned row = 0; row < GROUP_SIZE; ++row) {
    const unsigned i = (GROUP * GROUP_SIZE + row) * GROUP_SIZE + ITEM;
    if (i < size) sum += values[i] * values[i];
  }
  columns[ITEM] = sum;
  BARRIER();
  if (ITEM == 0) {
    for (unsigned column = 1; column < GROUP_SIZE; ++column) sum += columns[column];
    sums[first_sum + GROUP] = sum;
  }
}

KERNEL ScaleAndLimit(unsigned size, GLOBAL float* values, float scale, float limit) {
  const unsigned i = GROUP * GROUP_SIZE + ITEM;
  if (i >= size) return;
  const float value = values[i] * scale;
  values[i] = value > limit ? limit : value < -limit ? -limit : value;
})";

namespace {

constexpr size_t kBlockSide = gpu::kGroupSize;
constexpr size_t kBlockFloats = kBlockSide * kBlockSide;

GRADWIRE_VECTORIZED float SquaresOfBlock(const float* values, size_t size) {
  std::array<float, kBlockSide> columns{};
  for (; size >= kBlockSide; size -= kBlockSide, values += kBlockSide) {
#pragma omp simd
    for (size_t i = 0; i < kBlockSide; ++i) columns[i] += values[i] * values[i];
  }
  for (size_t i = 0; i < size; ++i) columns[i] += values[i] * values[i];
  return std::accumulate(columns.begin(), columns.end(), 0.0F);
}

GRADWIRE_VECTORIZED void ScaleAndLimitEach(float* values, size_t size, float scale, float limit) {
#pragma omp simd
  for (size_t i = 0; i < size; ++i) {
    const float value = values[i] * scale;
    const float capped = value > limit ? limit : value;
    values[i] = capped < -limit ? -limit : capped;
  }
}

class HostMath : public ArrayMath {
 public:
  double SumOfSquares(std::span<const Term> terms) override {
    const FlushDenormals flush;
    double sum = 0;
    for (const auto& [values, size, weight] : terms) {
      for (size_t first = 0; first < size; first += kBlockFloats)
        sum += weight * SquaresOfBlock(values + first, std::min(kBlockFloats, size - first));
    }
    return sum;
  }

  void ScaleAndLimit(float* values, size_t size, float scale, float limit) override {
    const FlushDenormals flush;
    ScaleAndLimitEach(values, size, scale, limit);
  }
};

class DeviceMath : public ArrayMath {
 public:
  explicit DeviceMath(gpu::Device& device)
      : device_(device), program_(device.Compile(kArrayMathSource)) {}
  ~DeviceMath() override { gpu::Drain(device_); }

  double SumOfSquares(std::span<const Term> terms) override {
    std::vector<double> weights;  // by block
    for (const Term& term : terms) weights.resize(weights.size() + BlocksOf(term), term.weight);
    if (weights.empty()) return 0;

    float* sums = sums_.Reserve(device_, weights.size());
    for (size_t first = 0; const Term& term : terms) {
      gpu::LaunchGroups(*program_, "SumBlocks", BlocksOf(term), term.size, term.values, first,
                        sums);
      first += BlocksOf(term);
    }
    // Wait first, because a copy to unpinned memory would block without a deadline.
    gpu::Finish(device_, gpu::Queue::kCompute);
    sums_on_host_.resize(weights.size());
    device_.Download(gpu::Queue::kCompute, sums, weights.size() * sizeof(float),
                     sums_on_host_.data());
    gpu::Finish(device_, gpu::Queue::kCompute);
    return std::inner_product(weights.begin(), weights.end(), sums_on_host_.begin(), 0.0);
  }

  void ScaleAndLimit(float* values, size_t size, float scale, float limit) override {
    gpu::Launch(*program_, "ScaleAndLimit", size, values, scale, limit);
  }

 private:
  static size_t BlocksOf(const Term& term) { return DivideRoundingUp(term.size, kBlockFloats); }

  gpu::Device& device_;
  const std::unique_ptr<gpu::Program> program_;
  gpu::Array sums_;
  std::vector<float> sums_on_host_;
};

}  // namespace

std::unique_ptr<ArrayMath> MakeArrayMath(gpu::Device* device) {
  if (device != nullptr) return std::make_unique<DeviceMath>(*device);
  return std::make_unique<HostMath>();
}

}  // namespace gradwire
