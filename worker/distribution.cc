#include "worker/distribution.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/base/arithmetic.h"
#include "common/base/random.h"
#include "common/base/vectorized.h"

namespace gradwire {
namespace {

constexpr size_t kMostSampled = 1 << 14;
constexpr int kBuckets = 48;

struct Moments {
  double sum = 0;
  double squares = 0;  // in doubles, which no finite floats can overflow
  float min = INFINITY;
  float max = -INFINITY;
};

GRADWIRE_VECTORIZED Moments MomentsOfBlock(const float* values, size_t count) {
  double sum = 0;
  double squares = 0;
  float least = INFINITY;
  float most = -INFINITY;
#pragma omp simd reduction(+ : sum, squares) reduction(min : least) reduction(max : most) simdlen(16)
  for (size_t i = 0; i < count; ++i) {
    const float value = values[i];
    sum += value;
    squares += double{value} * value;
    least = value < least ? value : least;
    most = value > most ? value : most;
  }
  return {sum, squares, least, most};
}

Moments MomentsOf(std::span<const float> values, int threads) {
  constexpr size_t kBlock = 1 << 18;
  std::vector<Moments> blocks(DivideRoundingUp(values.size(), kBlock));
#pragma omp parallel for num_threads(threads) if (blocks.size() > 1)
  for (size_t i = 0; i < blocks.size(); ++i) {
    blocks[i] = MomentsOfBlock(&values[i * kBlock], std::min(kBlock, values.size() - i * kBlock));
  }
  Moments all;
  for (const Moments& block : blocks) {
    all = {all.sum + block.sum, all.squares + block.squares, std::min(all.min, block.min),
           std::max(all.max, block.max)};
  }
  return all;
}

}  // namespace

wire::Distribution DistributionOf(std::span<const float> values, double scale, int threads) {
  const Moments moments = MomentsOf(values, threads);
  wire::Distribution distribution;
  distribution.set_norm(scale * std::sqrt(moments.squares));
  if (!std::isfinite(moments.squares)) return distribution;
  distribution.set_sum(scale * moments.sum);
  distribution.set_min(scale * moments.min);
  distribution.set_max(scale * moments.max);

  const double range = double{moments.max} - moments.min;
  const int buckets = range > 0 ? kBuckets : 1;
  const double buckets_per_unit = range > 0 ? buckets / range : 0;
  auto& counts = *distribution.mutable_counts();
  counts.Resize(buckets, 0);
  // One value stands for each run. A fixed place in the run would keep meeting one channel.
  const size_t run = DivideRoundingUp(values.size(), kMostSampled);
  for (size_t first = 0; first < values.size(); first += run) {
    const size_t length = std::min(run, values.size() - first);
    const double value = values[length > 1 ? first + RandomBits(0, first) % length : first];
    const auto bucket = static_cast<int>((value - moments.min) * buckets_per_unit);
    counts[std::min(bucket, buckets - 1)] += length;
  }
  return distribution;
}

}  // namespace gradwire
