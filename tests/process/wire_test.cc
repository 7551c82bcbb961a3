// Factors, shared memory and compression, on real processes.
#include <fmt/core.h>

#include "tests/process/harness.h"

namespace gradwire {
namespace {

class Wire : public ProcessTest {
 protected:
  static double Traffic(const nlohmann::json& summary, const char* direction) {
    return summary["processes"][0][direction].get<double>();
  }

  static bool MapsSharedMemory(pid_t pid) {
    return Contents(fmt::format("/proc/{}/maps", pid)).find("/memfd:gradwire-") !=
           std::string::npos;
  }
};

using SlowWire = Wire;

// Two epochs, so that the short last step of the first is among them.
const Words kUneven = {"--slots=3", "--batch_size=16", "--epochs=2", "--optimizer=adam"};

TEST_F(Wire, FactorsGiveTheSameBitsForAnyWorkersAndShardsAndTheResultOfDenseGradients) {
  const Words job = kUneven + Words{"--factors=on"};
  EXPECT_EQ(Train("single", job + Words{"--mode=single"})["factored"], nlohmann::json({"weight"}));
  for (const auto& [workers, servers] : {std::pair{"1", "1"}, {"3", "2"}, {"4", "3"}}) {
    Train(workers, job + Words{"--workers", workers, "--servers", servers});
    EXPECT_TRUE(ModelOf(workers) == ModelOf("single")) << workers;
  }
  EXPECT_TRUE(Train("dense", kUneven)["factored"].empty());
  EXPECT_LT(RelativeDistance(WeightsOf("single"), WeightsOf("dense")), 1e-5);
}

TEST_F(Wire, OneAsyncWorkerThatPushesFactorsTrainsAsOneProcessDoes) {
  const Words job = {"--factors=on", "--steps=30", "--lr=0.05"};
  Train("single", job + Words{"--mode=single"});
  Train("async", job + Words{"--mode=async", "--workers=1", "--servers=2"});
  EXPECT_TRUE(ModelOf("async") == ModelOf("single"));
}

TEST_F(Wire, SharedMemoryGivesTheBitsOfTcpEvenWhenAWorkerHasSeveralSlots) {
  // Large enough for updates to run on other threads while the worker goes on.
  const Words job = {"--image_size=64", "--classes=20", "--slots=7", "--batch_size=4",
                     "--steps=30"};
  Train("tcp", job + Words{"--transport=tcp"});
  for (const char* workers : {"1", "3"}) {
    Train(workers, job + Words{"--workers", workers, "--servers=2"});
    EXPECT_TRUE(ModelOf(workers) == ModelOf("tcp")) << workers;
  }
}

TEST_F(Wire, AShardSharesMemoryWithItsHostsWorkersUnlessToldNotTo) {
  for (const std::string transport : {"auto", "tcp"}) {
    Program train = Start(transport, kEndless + Words{"--transport", transport});
    ASSERT_TRUE(train.Says(kTrainingHasBegun));
    EXPECT_EQ(std::ranges::count_if(DescendantsOf(train.pid()), MapsSharedMemory),
              transport == "auto" ? 3 : 0);
  }
}

TEST_F(Wire, CompressionSavesItsBytesAndStaysNearTheExactResult) {
  const Words job = {"--image_size=32", "--steps=300", "--lr=0.01", "--histogram_every=0",
                     "--transport=tcp"};
  const auto exact = Train("exact", job);
  const auto bf16 = Train("bf16", job + Words{"--compress=bf16"});
  const auto topk = Train("topk", job + Words{"--compress=topk", "--topk=0.1"});
  EXPECT_LT(Traffic(bf16, "bytes_received"), 0.55 * Traffic(exact, "bytes_received"));
  EXPECT_LT(Traffic(bf16, "bytes_sent"), 0.55 * Traffic(exact, "bytes_sent"));
  EXPECT_LT(Traffic(topk, "bytes_received"), 0.3 * Traffic(exact, "bytes_received"));
  EXPECT_LT(RelativeDistance(WeightsOf("bf16"), WeightsOf("exact")), 0.01);
  EXPECT_LT(RelativeDistance(WeightsOf("topk"), WeightsOf("exact")), 0.1);
}

TEST_F(SlowWire, AlexNetChoosesFactorsAndThenMovesAFractionOfTheBytes) {
  const Words job = {"--model=alexnet",   "--image_size=67",      "--batch_size=4", "--steps=20",
                     "--eval_examples=8", "--checkpoint_every=0", "--transport=tcp"};
  const auto factored = Train("factored", job);
  const auto dense = Train("dense", job + Words{"--factors=off"});
  EXPECT_EQ(factored["factored"], nlohmann::json({"classifier.1.weight", "classifier.4.weight"}));
  EXPECT_LT(Traffic(factored, "bytes_received"), Traffic(dense, "bytes_received") / 6);
  EXPECT_LT(Traffic(factored, "bytes_sent"), Traffic(dense, "bytes_sent") / 4);
  EXPECT_LT(RelativeDistance(WeightsOf("factored"), WeightsOf("dense")), 1e-5);
}

}  // namespace
}  // namespace gradwire
