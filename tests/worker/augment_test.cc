#include "data/augment.h"

#include <numeric>
#include <set>

#include "data/core/hold_out.h"
#include "data/core/memory_dataset.h"
#include "tests/support/errors.h"

namespace gradwire {
namespace {

using testing::ElementsAre;

// One image whose values count from 1.
std::shared_ptr<const Dataset> Counting(ImageShape shape) {
  return LoadIntoMemory<float>(
      shape, {0}, [](std::span<float> values) { std::iota(values.begin(), values.end(), 1); });
}

std::set<std::vector<float>> VariantsOf(const Dataset& data) {
  std::set<std::vector<float>> variants;
  for (uint64_t key = 0; key < 4000; ++key) {
    std::vector<float> values(data.shape().size(), -1);
    data.ReadVaried(0, key, values);
    variants.insert(values);
  }
  return variants;
}

std::vector<float> PlainRead(const Dataset& data) {
  std::vector<float> values(data.shape().size());
  data.Read(0, values);
  return values;
}

TEST(Augment, CropsAnywhereInTrainingAndCentrallyOtherwise) {
  const auto data = Augment(Counting({4, 4, 1}), {.crop = 2});
  EXPECT_THAT(PlainRead(*data), ElementsAre(6, 7, 10, 11));
  EXPECT_EQ(VariantsOf(*data).size(), 9);
  for (const auto& v : VariantsOf(*data))
    EXPECT_THAT(v, ElementsAre(v[0], v[0] + 1, v[0] + 4, v[0] + 5));
}

TEST(Augment, PadsWithBlackAndFlipsWholePixels) {
  EXPECT_THAT(VariantsOf(*Augment(Counting({1, 2, 2}), {.flip = true})),
              ElementsAre(ElementsAre(1, 2, 3, 4), ElementsAre(3, 4, 1, 2)));
  const auto variants =
      VariantsOf(*Augment(Counting({2, 2, 1}), {.crop_padding = 3, .flip = true}));
  EXPECT_THAT(variants,
              testing::IsSupersetOf(
                  {std::vector<float>{0, 0, 0, 1}, {4, 0, 0, 0}, {0, 2, 0, 4}, {0, 0, 0, 0}}));
}

TEST(Augment, ShiftsBrightnessAndScalesContrastWithinTheirBounds) {
  const auto brighter = VariantsOf(*Augment(Counting({1, 2, 1}), {.brightness = 0.5}));
  EXPECT_NEAR(brighter.begin()->at(0), 0.5, 0.02);
  EXPECT_NEAR(brighter.rbegin()->at(1), 2.5, 0.02);
  const auto stretched = VariantsOf(*Augment(Counting({1, 2, 2}), {.contrast = 0.5}));
  EXPECT_NEAR(stretched.begin()->at(0), 0.5, 0.02);
  for (const auto& v : stretched) EXPECT_NEAR(v[1] + v[3], 6, 1e-5);
}

TEST(Augment, StandardisesEachImageInEitherUse) {
  const auto data = Augment(Counting({3, 3, 1}), {.standardize = true});
  EXPECT_NEAR(PlainRead(*data)[0], -4 / std::sqrt(60.0 / 9), 1e-6);
  EXPECT_THAT(VariantsOf(*data), ElementsAre(PlainRead(*data)));
  EXPECT_THAT(PlainRead(*Augment(Counting({3, 3, 1}), {.crop = 1, .standardize = true})),
              ElementsAre(0));
}

TEST(Augment, RefusesRowsAndCropsThatDoNotFit) {
  EXPECT_THAT(
      [] {
        Augment(Counting({1, 1, 5}), {.flip = true});
      },
      FailsWith(kExitBadInput, "rows, not images"));
  EXPECT_THAT(
      [] {
        Augment(Counting({4, 9, 1}), {.crop = 5});
      },
      FailsWith(kExitBadInput, "does not fit"));
}

TEST(HoldOut, KeepsTheTestExamplesWhateverIsValidatedOn) {
  const auto alone = HoldOut{0.1, 0, 5}.UsesOf(1000);
  const auto both = HoldOut{0.1, 0.25, 5}.UsesOf(1000);
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(alone[i] == HoldOut::kTest, both[i] == HoldOut::kTest);
  EXPECT_EQ(std::ranges::count(both, HoldOut::kTest), 100);
  EXPECT_EQ(std::ranges::count(both, HoldOut::kValidation), 250);
  EXPECT_NEAR(std::count(alone.begin(), alone.begin() + 500, HoldOut::kTest), 50, 20)
      << "files are sorted by class";
  EXPECT_NE(alone, (HoldOut{0.1, 0, 6}.UsesOf(1000)));
  EXPECT_THAT((HoldOut{0.5, 0.4, 0}.UsesOf(1)), ElementsAre(HoldOut::kTraining));
}

TEST(HoldOut, TheFirstExamplesOfASortedSplitBecomeAFairSample) {
  const auto with_labels = [](int (*label_of)(int)) {
    std::vector<int32_t> labels(1000);
    for (int i = 0; i < 1000; ++i) labels[i] = label_of(i);
    return LoadIntoMemory<float>({1, 1, 1}, labels, [](std::span<float>) {});
  };
  const auto mixed = with_labels([](int i) { return i % 7; });
  EXPECT_EQ(Unsorted(mixed), mixed);
  const auto sample = Unsorted(with_labels([](int i) { return i / 100; }));
  std::set<int32_t> seen;
  std::vector<float> value(1);
  for (int i = 0; i < 100; ++i) seen.insert(sample->Read(i, value));
  EXPECT_EQ(seen.size(), 10);
}

}  // namespace
}  // namespace gradwire
