#include "optim/model_optimizer.h"

#include <gmock/gmock.h>

#include "optim/decay_penalty.h"
#include "optim/gradient_clipper.h"

namespace gradwire {
namespace {

using testing::FloatEq;
using testing::FloatNear;
using testing::Pointwise;

const std::vector<TensorSpec> kMixedTensors = {
    {.shape = {2}},
    {.shape = {1}, .rate_factor = 2, .decay_factor = 3},
    {.shape = {1}, .rate_factor = 0, .decay_factor = 0},
    {.shape = {2}, .rate_factor = 0.1F, .statistic = true}};

TEST(ModelOptimizer, GivesEachTensorItsOwnRateAndDecayWhereverChunksBegin) {
  JobConfig job;
  job.set_momentum(0.5);
  job.set_weight_decay(0.5);
  const ModelOptimizer optimizer(job, kMixedTensors);
  const std::vector<float> from = {2, 2, 2, 2, 2, 2, /*velocities*/ 4, 4, 4, 4, 4, 4};
  const std::vector<float> a = {1, 2, 1, 1, 1, 3};
  const std::vector<float> b = {1, 1, 1, 1, 1, 1};
  for (size_t cut = 1; cut < 6; ++cut) {
    std::vector<float> to(from.size());
    for (const auto& [at, size] : {std::pair{size_t{0}, cut}, {cut, 6 - cut}})
      optimizer.Apply(at, {0.25, 1, size, 6, &from[at], &to[at]}, std::vector{&a[at], &b[at]});
    EXPECT_THAT(to, Pointwise(FloatEq(), {0.75, 0.5, -1.5, 2., 1.8, 1.6, 5., 6., 7., 4., 4., 4.}));
  }
}

TEST(ModelOptimizer, AStaleStatisticNeverOvershootsItsMean) {
  const ModelOptimizer optimizer({}, std::span(kMixedTensors).last(1));
  for (const int staleness : {0, 3, 30}) {
    std::vector<float> history(staleness + 1, 1);
    for (int number = 1; number <= 1000; ++number) {
      float value = history.back();
      const float* distance_from_zero = &history[history.size() - 1 - staleness];
      optimizer.Apply(0, {1, number, 1, 1, &value, &value}, {&distance_from_zero, 1}, staleness);
      ASSERT_GE(value, 0) << staleness;
      history.push_back(value);
    }
    EXPECT_LT(history.back(), 1e-3);
  }
}

TEST(GradientClipper, ClipsTheBatchsMeanGradientAndLeavesFrozenTensorsAndStatistics) {
  const auto clipped = [](double norm, double value) {
    JobConfig job;
    job.set_clip_norm(norm);
    job.set_clip_value(value);
    std::vector<float> gradient = {1, -2, 2, 9, 9, 9};  // half of a mean whose norm is 6
    GradientClipper(job, {kMixedTensors, gradient, gradient}).Clip(0.5);
    return gradient;
  };
  EXPECT_THAT(clipped(7, 0), Pointwise(FloatEq(), {1, -2, 2, 9, 9, 9}));
  EXPECT_THAT(clipped(3, 0), Pointwise(FloatNear(1e-6), {0.5, -1., 1., 9., 9., 9.}));
  EXPECT_THAT(clipped(0, 3), Pointwise(FloatEq(), {1., -1.5, 1.5, 9., 9., 9.}));
  EXPECT_THAT(clipped(3, 1.5), Pointwise(FloatNear(1e-6), {0.5, -0.75, 0.75, 9., 9., 9.}));
}

TEST(DecayPenalty, FollowsTheDecayFactorsAndOnlyIfAskedFor) {
  JobConfig job;
  job.set_weight_decay(0.5);
  std::vector<float> weights = {1, -2, 3, 9, 9, 9};
  EXPECT_EQ(DecayPenalty(job, {kMixedTensors, weights, weights}).PerExample(), 0);
  job.set_loss_includes_decay(true);
  EXPECT_EQ(DecayPenalty(job, {kMixedTensors, weights, weights}).PerExample(),
            0.5 * (1 + 4 + 3 * 9) / 2);
}

}  // namespace
}  // namespace gradwire
