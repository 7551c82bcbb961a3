#include "ps/shard.h"

#include <poll.h>

#include <gmock/gmock.h>

#include "common/wire/conversions.h"

namespace gradwire {
namespace {

// A shard with one chunk of zeros, under plain SGD at rate 1.
class ShardTest : public testing::TestWithParam<int> {
 protected:
  void Start(const char* mode, int slots) {
    wire::JobSpec job;
    JobConfig& config = *job.mutable_config();
    config.set_mode(mode);
    config.set_optimizer("sgd");
    config.set_lr(1);
    config.set_servers(1);
    config.set_workers(slots);
    config.set_slots(slots);
    config.set_batch_size(1);
    config.set_steps(10);
    job.mutable_train()->set_examples(1000);
    job.add_tensors()->add_shape(GetParam());
    shard_ = std::make_unique<Shard>(job, 0, 2, trace_);
  }

  bool Ask(int worker, int64_t slot, int64_t version, float gradient = 0, int chunk = 0) {
    const std::vector<float> floats(slot == kNoSlot ? 0 : GetParam(), gradient);
    return shard_->OnRequest(worker, ToWire(Request{chunk, ++serial_, slot, version}),
                             floats.empty() ? Payload() : Payload::Copy(floats));
  }

  // The last weight in each of the next `count` replies.
  std::vector<float> AwaitReplies(size_t count) {
    auto& replies = shard_->output().replies;
    for (pollfd ended{shard_->descriptor(), POLLIN}; replies.size() < count;) {
      if (poll(&ended, 1, 20'000) != 1) break;
      shard_->FinishUpdates();
    }
    std::vector<float> weights;
    for (auto& reply : std::exchange(replies, {})) weights.push_back(reply.weights.floats().back());
    return weights;
  }

  Trace trace_;
  std::unique_ptr<Shard> shard_;
  uint64_t serial_ = 0;
};

// Updated in the caller's thread, and in the pool's.
INSTANTIATE_TEST_SUITE_P(Sizes, ShardTest, testing::Values(10, 100'000));

TEST_P(ShardTest, SyncSumsInSlotOrderWhateverTheOrderOfArrival) {
  // In this order the first 1 is rounded away, and the others count.
  const std::vector<float> gradients = {1e8, 1, -1e8, 1, 1, 1, 1};
  for (const auto& arrival : {std::vector{0, 1, 2, 3, 4, 5, 6}, std::vector{6, 5, 4, 3, 2, 1, 0},
                              std::vector{0, 2, 4, 6, 1, 5, 3}}) {
    Start("sync", 7);
    for (const int slot : arrival) {
      EXPECT_TRUE(shard_->output().replies.empty());
      Ask(slot, slot, 1, gradients[slot]);
    }
    EXPECT_EQ(AwaitReplies(7), std::vector<float>(7, -4));
    EXPECT_EQ(shard_->output().staleness, std::vector<int64_t>(7, 0));
  }
}

TEST_P(ShardTest, SyncStillServesThePreviousVersionAndIgnoresASecondCopyOfASlot) {
  Start("sync", 1);
  Ask(0, 0, 1, 3);
  EXPECT_THAT(AwaitReplies(1), testing::ElementsAre(-3));
  Ask(0, kNoSlot, 0);
  Ask(0, 0, 1, 5);
  EXPECT_THAT(AwaitReplies(2), testing::ElementsAre(0, -3));
}

TEST_P(ShardTest, AsyncAppliesOnArrivalAndMeasuresStaleness) {
  Start("async", 3);
  for (const int worker : {2, 0, 1}) {
    Ask(worker, worker, kLatestVersion, 1);
    EXPECT_EQ(AwaitReplies(1).size(), 1);
  }
  EXPECT_THAT(shard_->output().staleness, testing::ElementsAre(0, 1, 2));
  EXPECT_EQ(shard_->Weights(0).weights.floats()[0], -3);
}

TEST_P(ShardTest, RefusesRequestsThatNoWorkerWouldSend) {
  Start("sync", 2);
  EXPECT_FALSE(Ask(2, 0, 1));        // no such worker
  EXPECT_FALSE(Ask(0, 0, 1, 0, 1));  // no such chunk
  EXPECT_FALSE(Ask(0, 20, 1));       // past the job's end
  EXPECT_FALSE(Ask(0, 2, 2));        // a step whose weights nobody has
  EXPECT_FALSE(shard_->OnRequest(0, ToWire(Request{0, 1, 0, 1}), Payload::Copy(std::vector{1.0F})));
  EXPECT_TRUE(Ask(0, 0, 1));
}

}  // namespace
}  // namespace gradwire
