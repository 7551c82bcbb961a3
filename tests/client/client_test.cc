#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>

#include <gmock/gmock.h>

#include "tests/client/ranks.h"

namespace gradwire {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

void Step(Table& table, float gradient, int tensors = 1) {
  for (int tensor = 0; tensor < tensors; ++tensor) {
    std::ranges::fill(table.gradient(tensor), gradient);
    table.Push(tensor);
  }
  table.Wait();
}

TEST(Client, ReducesAndBroadcastsInAnyLayout) {
  for (const RanksOptions& layout : {RanksOptions{1, 0}, {1, 1}, {3, 1}, {2, 3}, {3, 2, "tcp"}}) {
    const auto errors = RunRanks(layout, [&](Client& client) {
      const auto ranks = static_cast<float>(client.size());
      EXPECT_EQ(client.size(), layout.ranks);
      for (const size_t size : {1, 600'001, 1, 600'001}) {
        std::vector<float> mean(size);
        std::iota(mean.begin(), mean.end(), client.rank());
        std::vector<float> sum = mean;
        client.Reduce(mean);
        client.Reduce(sum, /*average=*/false);
        for (size_t i = 0; i < size; i += 1000) {
          ASSERT_FLOAT_EQ(mean[i], i + (ranks - 1) / 2);
          ASSERT_EQ(sum[i], ranks * i + ranks * (ranks - 1) / 2);
        }
      }
      for (const size_t size : {0, 3, 2'500'001}) {
        std::string bytes(size, static_cast<char>('a' + client.rank()));
        client.Broadcast(std::as_writable_bytes(std::span(bytes)), client.size() - 1);
        EXPECT_TRUE(bytes == std::string(size, static_cast<char>('a' + client.size() - 1)));
      }
    });
    EXPECT_THAT(errors, Each(IsEmpty()));
  }
}

TEST(Client, NobodyPassesABarrierEarly) {
  std::atomic<int> arrived = 0;
  const auto errors = RunRanks({3}, [&](Client& client) {
    for (int round = 1; round <= 20; ++round) {
      if (round % 3 == client.rank()) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      ++arrived;
      client.Barrier();
      EXPECT_GE(arrived, 3 * round);
    }
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Client, ASyncTableAppliesTheMeanToRankZerosValues) {
  for (const RanksOptions& layout : {RanksOptions{1, 0}, {2, 1}, {4, 2}}) {
    const auto errors = RunRanks(layout, [](Client& client) {
      const std::vector<float> own(300'000, 8 + client.rank());
      Table& table = client.Declare({{"w", {1000, 300}, own}, {"b", {}}}, "lr: 0.5 momentum: 0.5");
      EXPECT_THAT(table.values(0), Each(8));
      const float gradient = 2 + client.rank() - (client.size() - 1) / 2.0F;
      Step(table, gradient, 2);
      table.SetLearningRate(2);
      Step(table, gradient, 2);
      EXPECT_THAT(table.values(0), Each(8 - 0.5 * 2 - 2 * 3));
      EXPECT_THAT(table.values(1), ElementsAre(-7));
    });
    EXPECT_THAT(errors, Each(IsEmpty()));
  }
}

TEST(Client, AnAsyncTableAppliesEveryGradientOfRanksThatDoUnequalWork) {
  const auto errors = RunRanks({3, 2}, [](Client& client) {
    Table& table = client.Declare({{"w", {70'000}}}, "mode: 'async' lr: 1");
    for (int step = 1; step <= 20 * client.rank(); ++step) {
      Step(table, -1);
      EXPECT_GE(table.values(0).back(), step);
    }
    client.Barrier();
    table.Pull();
    table.Wait();
    EXPECT_THAT(table.values(0), Each(60));
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Client, AnSspTableKeepsAFastRankWithinItsStaleness) {
  std::atomic<int> begun_by_slow = 0;
  const auto errors = RunRanks({}, [&](Client& client) {
    Table& table = client.Declare({{"w", {4}}},
                                  "mode: 'ssp' staleness: 2 lr: 1 lr_schedule: 'step' steps: 30");
    for (int step = 1; step <= 30; ++step) {
      if (client.rank() == 1) {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        ++begun_by_slow;
      }
      Step(table, -1);
      EXPECT_GE(begun_by_slow, step - 2);
    }
    client.Barrier();
    table.Pull();
    table.Wait();
    EXPECT_NEAR(table.values(0)[0], 2 * (10 + 1 + 0.1), 1e-4);
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Client, RanksThatDisagreeAreAllToldHow) {
  const auto expect = [](const char* words, const std::function<void(Client&)>& program) {
    EXPECT_THAT(RunRanks({}, program), Each(HasSubstr(words)));
  };
  expect("'w' of shape (3, 2)", [](Client& c) {
    c.DeclareReduction({{"w", {2 + c.rank(), 3 - c.rank()}}});
  });
  expect("differ in a table's mode", [](Client& c) {
    c.Declare({{"w", {1}}}, c.rank() ? "mode: 'async'" : "");
  });
  expect("broadcast of 0 bytes from rank 1", [](Client& c) { c.Broadcast({}, c.rank()); });
  for (const char* settings : {"", "mode: 'ssp' staleness: 0"}) {
    expect("rank 1 is at a barrier", [&](Client& c) {
      Table& table = c.Declare({{"w", {1}}}, settings);
      c.rank() == 0 ? Step(table, 1) : c.Barrier();
    });
  }
}

TEST(Client, ARankThatLeavesIsNamedOnlyIfItIsNeeded) {
  const auto after_fewer_steps = [](const char* settings) {
    return RunRanks({}, [&](Client& client) {
      Table& table = client.Declare({{"w", {1}}}, settings);
      for (int step = 2 * client.rank(); step < 5; ++step) Step(table, 1);
    });
  };
  EXPECT_THAT(after_fewer_steps(""),
              ElementsAre(HasSubstr("rank 1 has exited while rank 0 waits for step 4"), ""));
  EXPECT_THAT(after_fewer_steps("mode: 'ssp' staleness: 1"),
              ElementsAre(HasSubstr("rank 1 has exited"), ""));
  EXPECT_THAT(after_fewer_steps("mode: 'ssp' staleness: 2"), Each(IsEmpty()));
  EXPECT_THAT(RunRanks({},
                       [](Client& client) {
                         if (client.rank() == 1) client.Barrier();
                       }),
              ElementsAre("", HasSubstr("rank 0 has exited while rank 1 is at a barrier")));
}

TEST(SlowClient, AWaitForAStuckRankEndsAndNamesIt) {
  std::atomic<bool> given_up = false;
  const auto errors = RunRanks({.ranks = 2, .timeout = "2"}, [&](Client& client) {
    if (client.rank() == 1) return given_up.wait(false);
    EXPECT_THAT([&] { client.Barrier(); },
                testing::ThrowsMessage<ClientError>(HasSubstr("waited 2 s for rank 1")));
    given_up = true;
    given_up.notify_all();
    client.Barrier();
  });
  EXPECT_THAT(errors, ElementsAre(HasSubstr("waited 2 s"), ""));
}

TEST(Client, AMistakenCallIsRefusedAndChangesNothing) {
  const auto errors = RunRanks({1, 1}, [](Client& client) {
    const auto refused = [](const char* words) {
      return testing::ThrowsMessage<ClientError>(HasSubstr(words));
    };
    EXPECT_THAT([&] { client.Declare({{"w", {2, 0}}}, ""); }, refused("has no values"));
    EXPECT_THAT(
        [&] {
          client.Declare({{"w", {1 << 30, 1 << 30}}}, "");
        },
        refused("make it smaller"));
    EXPECT_THAT(
        [&] {
          client.Declare({{"w", {2}}}, "optimizer: 'adam' momentum: 0.5");
        },
        refused("takes no --momentum"));
    EXPECT_THAT(
        [&] {
          client.Declare({{"w", {2}}}, "clip_norm: 1");
        },
        refused("takes no clip_norm"));
    EXPECT_THAT([&] { client.Broadcast({}, 1); }, refused("no rank 1"));
    Table& table = client.DeclareReduction({{"a", {1}}, {"b", {1}}});
    EXPECT_THAT([&] { table.Push(2); }, refused("no tensor 2"));
    table.gradient(1)[0] = 5;
    table.Push(1);
    EXPECT_THAT([&] { table.Push(1); }, refused("too soon"));
    EXPECT_THAT([&] { table.Wait(); }, refused("'a' of shape (1) has not been pushed"));
    table.Push(0);
    table.Wait();
    EXPECT_EQ(table.values(1)[0], 5);
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

}  // namespace
}  // namespace gradwire
