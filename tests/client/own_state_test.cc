// Programs that keep weights or an optimizer's state of their own.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <thread>

#include <gmock/gmock.h>

#include "tests/client/ranks.h"

namespace gradwire {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

void PushAndWait(Table& table, float gradient) {
  std::ranges::fill(table.gradient(0), gradient);
  table.Push(0);
  table.Wait();
}

// Compares `checksum` of the step at each of ten.
std::vector<std::string> CompareAtSteps(const std::function<Checksum(int, int)>& checksum) {
  return RunRanks({}, [&](Client& client) {
    Table& table = client.DeclareReduction({{"w", {2}}});
    for (int step = 1; step <= 10; ++step) {
      client.CompareAtNextStep(checksum(client.rank(), step));
      PushAndWait(table, 1);
    }
    client.Barrier();
  });
}

TEST(Comparison, RanksAreToldOfTheFirstBitThatDiffers) {
  const auto from_step = [](int first) {
    return CompareAtSteps([=](int rank, int step) {
      const float weight = rank == 1 && step >= first ? std::nextafter(1.0F, 2.0F) : 1;
      return Checksum::OfWeights("fc.bias", {&weight, 1});
    });
  };
  EXPECT_THAT(from_step(4),
              Each(HasSubstr("ranks 0 and 1 have different values of 'fc.bias' before step 4")));
  EXPECT_THAT(from_step(11), Each(IsEmpty()));
}

TEST(Comparison, DifferentSettingsAreShown) {
  EXPECT_THAT(CompareAtSteps([](int rank, int) {
                return Checksum::OfSettings(rank == 0 ? "eps=1\nlr=0.1" : "eps=1\nlr=0.2");
              }),
              Each(HasSubstr("lr=0.1 on rank 0 but lr=0.2 on rank 1")));
}

TEST(Comparison, AToleranceAdmitsRoundingAndNoMore) {
  const auto apart_by = [](float share) {
    return CompareAtSteps([=](int rank, int) {
      std::vector<float> weights(1000);
      for (int i = 0; i < 1000; ++i) weights[i] = std::sin(i) * (1 + share * rank * (i % 3));
      return Checksum::OfWeights("w", weights, 0.001);
    });
  };
  EXPECT_THAT(apart_by(1e-5), Each(IsEmpty()));
  EXPECT_THAT(apart_by(0.1), Each(HasSubstr("different values of 'w'")));
}

TEST(Comparison, AtTheEndTheLaterRankIsToldAndNoneWaits) {
  const auto errors = RunRanks({}, [](Client& client) {
    const std::vector<float> own = {static_cast<float>(client.rank())};
    const std::vector<Checksum> checksums = {
        client.rank() == 0 ? Checksum::OfWeights("a", own) : Checksum(),
        Checksum::OfWeights("b", own)};
    if (client.rank() == 0) client.CompareNow("end", checksums);
    client.Barrier();
    if (client.rank() == 0) return;
    client.CompareNow("another key", checksums);
    EXPECT_THAT([&] { client.CompareNow("end", checksums); },
                testing::ThrowsMessage<RanksDiffer>(HasSubstr("values of 'b' at the end")));
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Reduction, DoublesAreAddedAsDoubles) {
  for (const RanksOptions& layout : {RanksOptions{1, 0}, {5, 3, "tcp"}}) {
    const auto errors = RunRanks(layout, [](Client& client) {
      Table& table = client.DeclareReduction({{"a", {1, 150'001}}, {"b", {7}}}, {.doubles = true});
      const auto value = [](int rank) { return 1e100 * (1 + 1e-12 * rank); };
      double sum = 0;
      for (int rank = 0; rank < client.size(); ++rank) sum += value(rank);
      for (const int tensor : {1, 0}) {
        const std::vector<double> own(table.gradient(tensor).size() / 2, value(client.rank()));
        std::memcpy(table.gradient(tensor).data(), own.data(), table.gradient(tensor).size_bytes());
        table.Push(tensor);
      }
      table.Wait();
      for (const int tensor : {0, 1}) {
        std::vector<double> mean(tensor == 0 ? 150'001 : 7);
        std::memcpy(mean.data(), table.values(tensor).data(), table.values(tensor).size_bytes());
        EXPECT_EQ(std::ranges::count(mean, sum / client.size()), mean.size());
      }
    });
    EXPECT_THAT(errors, Each(IsEmpty()));
  }
}

TEST(Table, ReleasedOnesMakeRoomForMore) {
  const auto errors = RunRanks({1, 1}, [](Client& client) {
    for (int round = 0; round < 260; ++round) {
      Table& table = client.DeclareReduction({{"w", {2}}});
      PushAndWait(table, round);
      ASSERT_THAT(table.values(0), Each(round));
      client.Release(table);
    }
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Table, ASkippedTensorRestsAndAFetchedStateGoesOn) {
  constexpr const char* kSettings = "mode: 'async' optimizer: 'sgd' lr: 1 momentum: 0.5";
  for (const RanksOptions& layout : {RanksOptions{1, 0}, {1, 2}}) {
    const auto errors = RunRanks(layout, [&](Client& client) {
      const auto step = [](Table& table, bool skips) {
        std::ranges::fill(table.gradient(1), 2);
        skips ? table.Skip(1) : table.Push(1);
        PushAndWait(table, 4);
      };
      Table& first = client.Declare({{"a", {5}}, {"b", {1}}}, kSettings);
      step(first, false);
      step(first, true);
      EXPECT_THAT(first.values(1), ElementsAre(-2));
      const OptimizerState state = first.FetchState();
      EXPECT_THAT(state.arrays, ElementsAre(ElementsAre(6, 6, 6, 6, 6, 2)));
      EXPECT_THAT(state.updates, ElementsAre(2, 1));

      Table& second = client.Declare({{"a", {5}, first.values(0)}, {"b", {1}, first.values(1)}},
                                     kSettings, state);
      step(second, false);
      EXPECT_THAT(second.values(0), Each(-4 - 6 - 7));
      EXPECT_THAT(second.values(1), ElementsAre(-2 - 3));
      EXPECT_THAT(second.FetchState().updates, ElementsAre(3, 2));
      EXPECT_THAT(
          [&] {
            client.Declare({{"a", {2}}}, kSettings, state);
          },
          testing::ThrowsMessage<ClientError>(HasSubstr("does not fit the table")));
    });
    EXPECT_THAT(errors, Each(IsEmpty()));
  }
}

TEST(Table, AsyncRanksThatAwaitTheOthersEndOnTheSameValues) {
  const auto errors = RunRanks({3, 2}, [](Client& client) {
    Table& table = client.Declare({{"w", {10}}}, "mode: 'async' lr: 1");
    if (client.rank() == 2) return;
    for (int step = 0; step < 10; ++step) {
      std::this_thread::sleep_for(std::chrono::milliseconds(3 * client.rank()));
      PushAndWait(table, -1);
    }
    table.AwaitOtherRanks();
    table.Pull();
    table.Wait();
    EXPECT_THAT(table.values(0), Each(20));
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Client, UnderAnotherLauncherItNamesGradwireRun) {
  unsetenv("GRADWIRE_RANK");
  for (const char* size : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    setenv(size, "2", 1);
    EXPECT_THAT([] { Client::Connect(); },
                testing::ThrowsMessage<ClientError>(
                    AllOf(HasSubstr("run has started several"), HasSubstr("gradwire run"))));
    setenv(size, "1", 1);
    EXPECT_EQ(Client::Connect()->size(), 1);
    unsetenv(size);
  }
}

}  // namespace
}  // namespace gradwire
