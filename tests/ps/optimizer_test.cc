#include "optim/optimizer.h"

#include <cmath>
#include <vector>

#include "common/base/random.h"
#include "tests/support/errors.h"

namespace gradwire {
namespace {

JobConfig OptimizerJob(const char* name, double momentum, double decay) {
  JobConfig job;
  job.set_optimizer(name);
  job.set_momentum(momentum);
  job.set_weight_decay(decay);
  return job;
}

// One weight, from 1, after a step at rate 0.1 with each of the gradients.
float WeightAfter(const JobConfig& job, const std::vector<float>& gradients) {
  const auto optimizer = MakeOptimizer(job);
  std::vector<float> values(1 + optimizer->state_arrays());
  values[0] = 1;
  int64_t number = 0;
  for (const float& gradient : gradients) {
    const float* term = &gradient;
    optimizer->Apply({0.1, ++number, 1, 1, values.data(), values.data()}, {&term, 1});
  }
  return values[0];
}

TEST(Optimizer, SgdDecaysTheWeightThroughTheGradientAndTheMomentum) {
  EXPECT_FLOAT_EQ(WeightAfter(OptimizerJob("sgd", 0, 0), {2, -1}), 0.9F);
  // Velocities 2 + 0.5 * 1 = 2.5, then 0.9 * 2.5 - 1 + 0.5 * 0.75 = 1.625.
  EXPECT_FLOAT_EQ(WeightAfter(OptimizerJob("sgd", 0.9, 0.5), {2, -1}), 0.75F - 0.1625F);
}

TEST(Optimizer, AdamCorrectsTheBiasOfItsAverages) {
  EXPECT_NEAR(WeightAfter(OptimizerJob("adam", 0, 0), {1e-3F}), 0.9, 1e-5);
  const double mean = (0.9 * 0.1 * 2 - 0.1) / (1 - 0.9 * 0.9);
  const double square = (0.999 * 0.001 * 4 + 0.001) / (1 - 0.999 * 0.999);
  EXPECT_NEAR(WeightAfter(OptimizerJob("adam", 0, 0), {2, -1}),
              0.9 - 0.1 * mean / std::sqrt(square), 1e-6);
}

TEST(Optimizer, TheBitsDoNotDependOnWhereChunksBegin) {
  constexpr size_t kSize = 5003;
  const auto random_floats = [](uint64_t key, size_t size) {
    std::vector<float> floats(size);
    for (size_t i = 0; i < size; ++i) floats[i] = UnitFloat(RandomBits(key, i));
    return floats;
  };
  const auto a = random_floats(1, kSize);
  const auto b = random_floats(2, kSize);
  const auto c = random_floats(3, kSize);
  for (const JobConfig& job :
       {OptimizerJob("sgd", 0, 0.1), OptimizerJob("sgd", 0.9, 0.1), OptimizerJob("adam", 0, 0.1)}) {
    const auto optimizer = MakeOptimizer(job);
    const auto from = random_floats(4, kSize * (1 + optimizer->state_arrays()));
    const auto in_chunks_of = [&](size_t size) {
      std::vector<float> to(from.size());
      for (size_t at = 0; at < kSize; at += size) {
        optimizer->Apply({0.1, 3, std::min(size, kSize - at), kSize, &from[at], &to[at]},
                         std::vector{&a[at], &b[at], &c[at]});
      }
      return to;
    };
    EXPECT_NE(in_chunks_of(kSize), from);
    EXPECT_EQ(in_chunks_of(kSize), in_chunks_of(1));
    EXPECT_EQ(in_chunks_of(kSize), in_chunks_of(37));
  }
}

TEST(Optimizer, RefusesAnUnknownNameAndASettingThatItWouldIgnore) {
  EXPECT_THAT([] { MakeOptimizer(OptimizerJob("sdg", 0, 0)); },
              FailsWith(kExitBadInput, "sgd, momentum, nesterov"));
  EXPECT_THAT([] { MakeOptimizer(OptimizerJob("adam", 0.9, 0)); },
              FailsWith(kExitBadInput, "--momentum"));
}

}  // namespace
}  // namespace gradwire
