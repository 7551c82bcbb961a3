#include "common/tensors/random_weights.h"

#include <cmath>

#include <gmock/gmock.h>

namespace gradwire {
namespace {

TEST(RandomWeights, AreNormalAtEachTensorsScaleAndFollowTheSeed) {
  constexpr int kSize = 100'001;
  const std::vector<TensorSpec> tensors = {{"weight", {kSize}, 0.5}, {"bias", {3}, 0}};
  const auto draw = [&](uint64_t seed) {
    std::vector<float> weights(TotalSize(tensors), 9);
    DrawRandomWeights(tensors, seed, weights);
    return weights;
  };
  const std::vector<float> weights = draw(1);
  const auto moment = [&](int power) {
    double sum = 0;
    for (int i = 0; i < kSize; ++i) sum += std::pow(weights[i] / 0.5, power);
    return sum / kSize;
  };
  EXPECT_NEAR(moment(1), 0, 0.01);
  EXPECT_NEAR(moment(2), 1, 0.02);
  EXPECT_NEAR(moment(4), 3, 0.1);
  EXPECT_THAT(std::vector(weights.end() - 3, weights.end()), testing::Each(0));
  EXPECT_EQ(weights, draw(1));
  EXPECT_NE(weights, draw(2));
}

}  // namespace
}  // namespace gradwire
