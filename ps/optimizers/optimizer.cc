#include "ps/optimizers/optimizer.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "common/base/vectorized.h"
#include "common/config/command_line.h"

namespace gradwire {
namespace {

// The momentum of a weight that gets no gradient decays into denormal numbers, on which many
// processors are a hundred times slower. In this scope they count as zero.
#if defined(__x86_64__)
class FlushDenormals {
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushResults | kFlushOperands); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushResults = 0x8000;
  static constexpr unsigned kFlushOperands = 0x40;
  unsigned saved_ = _mm_getcsr();
};
#else
class [[maybe_unused]] FlushDenormals {};
#endif

}  // namespace

GRADWIRE_VECTORIZED void AddFloats(const float* a, const float* b, size_t size, float* sum) {
  const FlushDenormals flush;
#pragma omp simd
  for (size_t i = 0; i < size; ++i) sum[i] = a[i] + b[i];
}

void Optimizer::Apply(const OptimizerStep& step, std::span<const float* const> gradients) const {
  const FlushDenormals flush;
  if (gradients.size() == 1) return ApplyGradient(step, gradients[0]);

  alignas(64) std::array<float, 2048> sum;  // stays in the first-level cache
  for (size_t first = 0; first < step.size; first += sum.size()) {
    OptimizerStep tile = step;
    tile.size = std::min(sum.size(), step.size - first);
    tile.from += first;
    tile.to += first;
    const float* so_far = gradients[0] + first;
    for (const float* gradient : gradients.subspan(1)) {
      AddFloats(so_far, gradient + first, tile.size, sum.data());
      so_far = sum.data();
    }
    ApplyGradient(tile, sum.data());
  }
}

std::unique_ptr<Optimizer> MakeOptimizer(const JobConfig& job) {
  const std::map<std::string, decltype(&MakeSgd)> makers = {{"adam", MakeAdam}, {"sgd", MakeSgd}};
  std::vector<std::string> names;
  names.reserve(makers.size());
  for (const auto& [name, maker] : makers) names.push_back(name);
  RequireOneOf("optimizer", job.optimizer(), names);
  return makers.at(job.optimizer())(job);
}

}  // namespace gradwire
