#include <algorithm>
#include <cmath>
#include <numeric>

#include <gmock/gmock.h>

#include "data/open_data.h"
#include "tests/data/helpers.h"
#include "tests/support/errors.h"

namespace gradwire {
namespace {

DataSplits Synthetic(ImageShape shape, int classes, uint64_t seed = 0) {
  return OpenData(
      {.data = "synthetic", .synthetic_shape = shape, .synthetic_classes = classes, .seed = seed});
}

// The test accuracy of softmax regression after a short run of SGD, one example at a time.
double LinearAccuracy(const DataSplits& data) {
  std::vector<float> values(data.train->shape().size());
  std::vector weights(data.train->classes(), values);
  std::vector<float> scores(weights.size());
  const auto predict = [&] {
    std::ranges::transform(weights, scores.begin(), [&](const std::vector<float>& row) {
      return std::exp(std::inner_product(row.begin(), row.end(), values.begin(), 0.0F));
    });
    return std::ranges::max_element(scores) - scores.begin();
  };
  for (int i = 0; i < 1000; ++i) {
    const size_t label = data.train->Read(i, values);
    predict();
    const float total = std::accumulate(scores.begin(), scores.end(), 0.0F);
    for (size_t c = 0; c < weights.size(); ++c) {
      const float step = 0.03F * (static_cast<float>(c == label) - scores[c] / total);
      for (size_t k = 0; k < values.size(); ++k) weights[c][k] += step * values[k];
    }
  }
  double correct = 0;
  for (int i = 0; i < data.test->size(); ++i) {
    const int32_t label = data.test->Read(i, values);
    correct += static_cast<double>(predict() == label);
  }
  return correct / static_cast<double>(data.test->size());
}

TEST(SyntheticData, IsLearntByALinearModel) {
  EXPECT_GT(LinearAccuracy(Synthetic({28, 28, 1}, 10)), 0.97);
  EXPECT_GT(LinearAccuracy(Synthetic({5, 11, 3}, 20)), 0.97);
  EXPECT_GT(LinearAccuracy(Synthetic({1, 1, 40}, 3)), 0.97);
}

TEST(SyntheticData, FillsTheRequestedShapeWithValuesLikePixels) {
  for (const ImageShape shape : {ImageShape{224, 224, 3}, ImageShape{3, 13, 2}, ImageShape{}}) {
    const DataSplits data = Synthetic(shape, 1000);
    EXPECT_EQ(data.train->size(), 60'000);
    EXPECT_EQ(data.test->size(), 1'000);
    EXPECT_EQ(data.train->classes(), 1000);
    std::vector<float> values(shape.size(), -1);
    EXPECT_LT(data.train->Read(59'999, values), 1000);
    EXPECT_GE(std::ranges::min(values), 0);
    EXPECT_LE(std::ranges::max(values), 1);
  }
}

TEST(SyntheticData, DependsOnTheSeedAndTheIndexAlone) {
  const DataSplits data = Synthetic({6, 6, 1}, 4, 7);
  const DataSplits same = Synthetic({6, 6, 1}, 4, 7);
  EXPECT_NE(ValuesOf(*data.train, 4), ValuesOf(*data.train, 5));
  EXPECT_EQ(ValuesOf(*data.train, 5), ValuesOf(*same.train, 5));
  EXPECT_EQ(data.train->fingerprint(), same.train->fingerprint());
  for (const auto& other : {data.test, Synthetic({6, 6, 1}, 4, 8).train}) {
    EXPECT_NE(ValuesOf(*data.train, 5), ValuesOf(*other, 5));
    EXPECT_NE(data.train->fingerprint(), other->fingerprint());
  }
}

TEST(SyntheticData, RefusesSizesBeyondTheLimits) {
  EXPECT_THAT([] { Synthetic({8, 8, 1}, 0); }, FailsWith(kExitBadInput, "--classes"));
  EXPECT_THAT([] { Synthetic({50'000, 50'000, 3}, 2); }, FailsWith(kExitBadInput, "--image_size"));
}

}  // namespace
}  // namespace gradwire
