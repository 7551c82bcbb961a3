#include "common/job/chunks.h"

#include <gtest/gtest.h>

#include "tests/models/builtin_models.h"

namespace gradwire {
namespace {

// Checks that the chunks tile the tensors, and returns each shard's share.
std::vector<double> SharesOf(const std::vector<TensorSpec>& tensors, int shards) {
  const auto start_of = [&](int tensor) { return TotalSize(std::span(tensors).first(tensor)); };
  std::vector<double> shares(shards);
  size_t covered = 0;
  for (const Chunk& chunk : SplitIntoChunks(tensors, shards)) {
    EXPECT_EQ(chunk.offset, covered);
    EXPECT_TRUE(chunk.size > 0 && chunk.size <= kMaxChunkFloats);
    EXPECT_TRUE(start_of(chunk.first_tensor) <= covered &&
                covered < start_of(chunk.first_tensor + 1));
    covered += chunk.size;
    EXPECT_TRUE(start_of(chunk.last_tensor) < covered &&
                covered <= start_of(chunk.last_tensor + 1));
    shares[chunk.shard] +=
        static_cast<double>(chunk.size) / static_cast<double>(TotalSize(tensors));
  }
  EXPECT_EQ(covered, TotalSize(tensors));
  return shares;
}

TEST(Chunks, ShardsHoldEqualSharesOfAlexNet) {
  for (int shards = 1; shards <= 8; ++shards) {
    for (const double share : SharesOf(TensorsOf(AlexNet(224, 1000, 0.5)), shards)) {
      EXPECT_NEAR(share * shards, 1, 0.05) << shards << " shards";
    }
  }
}

TEST(Chunks, ASmallModelIsOneChunkForEachShard) {
  const auto tensors = TensorsOf(LogisticRegression({28, 28, 1}, 10));
  for (int shards = 1; shards <= 5; ++shards) {
    EXPECT_EQ(SplitIntoChunks(tensors, shards).size(), shards);
    for (const double share : SharesOf(tensors, shards)) EXPECT_GT(share, 0);
  }
}

TEST(Chunks, CoverRowsLongerThanAChunkAndModelsWithFewerRowsThanShards) {
  EXPECT_EQ(SharesOf(TensorsOf(LogisticRegression({1000, 1000, 1}, 2)), 1).size(), 1);
  EXPECT_EQ(SharesOf(TensorsOf(LogisticRegression({1, 1, 1}, 2)), 64).back(), 0);
}

}  // namespace
}  // namespace gradwire
