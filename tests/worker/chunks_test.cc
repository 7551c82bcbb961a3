#include "common/job/shard_map.h"

#include <gtest/gtest.h>

#include "tests/models/builtin_models.h"

namespace gradwire {
namespace {

// Checks that the chunks tile the tensors, and returns each shard's share.
std::vector<double> SharesOf(const std::vector<TensorSpec>& tensors, int shards) {
  const auto start_of = [&](int tensor) { return TotalSize(std::span(tensors).first(tensor)); };
  std::vector<double> shares(shards);
  size_t covered = 0;
  const ShardMap map = ShardMap::Balanced(tensors, shards);
  for (const Chunk& chunk : map.chunks()) {
    EXPECT_EQ(chunk.offset, covered);
    EXPECT_TRUE(chunk.size > 0 && chunk.size <= kMaxChunkFloats);
    EXPECT_TRUE(start_of(chunk.first_tensor) <= covered &&
                covered < start_of(chunk.first_tensor + 1));
    covered += chunk.size;
    EXPECT_TRUE(start_of(chunk.last_tensor) < covered &&
                covered <= start_of(chunk.last_tensor + 1));
  }
  for (int shard = 0; shard < shards; ++shard)
    shares[shard] = static_cast<double>(map.ParametersOf(shard)) / static_cast<double>(covered);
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

TEST(ShardMap, TakesAnyOwnersThatFitAndRefusesOthers) {
  const auto chunks = SplitIntoChunks(TensorsOf(LogisticRegression({28, 28, 1}, 10)), 3);
  EXPECT_EQ(ShardMap(chunks, {0, 2, 2}, 3, 7).ChunksOf(2), (std::vector{1, 2}));
  for (const std::vector<int>& owners : {std::vector{0, 1}, {0, 1, 3}, {0, -1, 1}, {1, 0, 2}})
    EXPECT_THROW(ShardMap(chunks, owners, 3, 7), Error);
}

TEST(Chunks, CoverRowsLongerThanAChunkAndModelsWithFewerRowsThanShards) {
  EXPECT_EQ(SharesOf(TensorsOf(LogisticRegression({1000, 1000, 1}, 2)), 1).size(), 1);
  EXPECT_EQ(SharesOf(TensorsOf(LogisticRegression({1, 1, 1}, 2)), 64).back(), 0);
}

}  // namespace
}  // namespace gradwire
