#include "common/wire/compression.h"

#include <bit>
#include <cmath>
#include <random>

#include <gmock/gmock.h>

namespace gradwire {
namespace {

TEST(Compression, Bf16RoundsToTheNearestEvenAndKeepsNan) {
  const float low_nan = std::bit_cast<float>(0x7f80'0001U);
  const std::vector<float> values = {1, 1 + 0x1p-8F, 1 + 0x3p-8F, -INFINITY, low_nan};
  Payload unpacked = Decompressed(Compression::kBf16, PackBf16(values), values.size());
  EXPECT_THAT(std::vector(unpacked.floats().begin(), unpacked.floats().end()),
              testing::ElementsAre(1, 1, 1 + 0x1p-6F, -INFINITY, testing::IsNan()));
  EXPECT_TRUE(Decompressed(Compression::kBf16, PackBf16(values), 7).empty());
}

TEST(Compression, TopKSendsAboutItsShareAndLosesNothingOverTime) {
  for (const size_t size : {1000, 200'000}) {
    std::mt19937 random(size);
    std::vector<float> gradient(size);
    std::vector<float> residual(size);
    std::vector<double> owed(size);
    for (int step = 0; step < 5; ++step) {
      for (size_t i = 0; i < size; ++i)
        owed[i] += gradient[i] = std::normal_distribution<float>()(random);
      Payload packed = PackTopK(gradient, residual, 0.02);
      EXPECT_NEAR(packed.size() / 2.0, 0.02 * size, 0.004 * size);
      Payload sent = Decompressed(Compression::kTopK, std::move(packed), size);
      for (size_t i = 0; i < size; ++i) owed[i] -= sent.floats()[i];
    }
    for (size_t i = 0; i < size; ++i) ASSERT_NEAR(owed[i], residual[i], 1e-5) << i;
  }
}

TEST(Compression, TopKSendsStatisticsAtOnceAndOnTopOfItsShare) {
  const std::vector<float> gradient = {1, 9, 3, 0.5};
  std::vector<float> residual(4);
  Payload sent = Decompressed(Compression::kTopK,
                              PackTopK(gradient, residual, 0.25, std::vector<uint32_t>{1, 3}), 4);
  EXPECT_THAT(std::vector(sent.floats().begin(), sent.floats().end()),
              testing::ElementsAre(0, 9, 3, 0.5));
  EXPECT_THAT(residual, testing::ElementsAre(1, 0, 0, 0));
}

TEST(Compression, TopKOfZerosIsStillAPushAndAPositionOutsideTheChunkIsRefused) {
  std::vector<float> gradient(100);
  std::vector<float> residual(100);
  EXPECT_EQ(Decompressed(Compression::kTopK, PackTopK(gradient, residual, 0.1), 100).size(), 100);
  gradient[99] = 1;
  EXPECT_TRUE(Decompressed(Compression::kTopK, PackTopK(gradient, residual, 0.1), 99).empty());
}

}  // namespace
}  // namespace gradwire
