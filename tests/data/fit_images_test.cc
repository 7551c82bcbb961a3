#include "data/core/fit_images.h"

#include <gmock/gmock.h>

#include "data/core/memory_dataset.h"
#include "tests/data/helpers.h"
#include "tests/support/errors.h"

namespace gradwire {
namespace {

// One image with the label 3, whose i-th value is 7 i^2 mod 23.
std::shared_ptr<const Dataset> OneImage(ImageShape shape) {
  return LoadIntoMemory<float>(shape, {3}, [](std::span<float> values) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i * 7 % 23);
  });
}

auto AllNear(const std::vector<float>& expected) {
  return testing::Pointwise(testing::FloatNear(1e-4), expected);
}

// The expected values are torch.nn.functional.interpolate's, with mode="bilinear".
TEST(FittedImage, IsEnlargedAsInPyTorch) {
  EXPECT_THAT(ValuesOf(*FitImages(OneImage({2, 3, 1}), {5, 4, 1}), 0),
              AllNear({0,  4.375, 6.25, 5,      1.7,  5.825, 7.4, 5.9,    8.5,   11.625,
                       12, 9.5,   15.3, 17.425, 16.6, 13.1,  17,  18.875, 17.75, 14}));
}

TEST(FittedImage, IsShrunkAsInPyTorch) {
  EXPECT_THAT(ValuesOf(*FitImages(OneImage({7, 5, 2}), {3, 2, 2}), 0),
              AllNear({12.4167, 13, 19.25, 20.8333, 16.5, 10.25, 10.25, 16.5, 20.8333, 19.25, 13,
                       12.4167}));
}

TEST(FittedImage, RepeatsGreyInEveryChannel) {
  EXPECT_THAT(ValuesOf(*FitImages(OneImage({1, 3, 1}), {1, 3, 3}), 0),
              testing::ElementsAre(0, 0, 0, 7, 7, 7, 5, 5, 5));
}

TEST(FittedImage, KeepsItsLabelButNotItsFingerprint) {
  const auto source = OneImage({28, 28, 1});
  const auto fitted = FitImages(source, {224, 224, 3});
  EXPECT_EQ(LabelOf(*fitted, 0), 3);
  EXPECT_EQ(fitted->classes(), 4);
  EXPECT_EQ(fitted->size(), 1);
  EXPECT_NE(fitted->fingerprint(), source->fingerprint());
}

TEST(FittedImage, CanBeFittedAgain) {
  const auto source = OneImage({9, 9, 1});
  EXPECT_THAT(ValuesOf(*FitImages(FitImages(source, {9, 9, 3}), {4, 4, 3}), 0),
              AllNear(ValuesOf(*FitImages(source, {4, 4, 3}), 0)));
}

TEST(FittedImage, IsTheSourceItselfIfTheShapeFits) {
  const auto source = OneImage({4, 4, 3});
  EXPECT_EQ(FitImages(source, {4, 4, 3}), source);
}

TEST(FittedImage, CannotLoseChannelsOrExceedTheSizeLimit) {
  EXPECT_THAT(
      [] {
        FitImages(OneImage({4, 4, 3}), {4, 4, 1});
      },
      FailsWith(kExitBadInput, "cannot be made 4x4x1"));
  EXPECT_THAT(
      [] {
        FitImages(OneImage({4, 4, 1}), {9000, 9000, 1});
      },
      FailsWith(kExitBadInput, "--image_size"));
}

}  // namespace
}  // namespace gradwire
