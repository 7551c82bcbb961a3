#include <set>

#include "tests/process/rehearsal.h"
#include "tests/support/idx_files.h"

namespace gradwire {
namespace {

using Monitoring = ProcessTest;
using SlowMonitoring = ProcessTest;

// Each case is staged so heavily that a busy machine cannot change its verdict.
class SlowVerdict : public RehearsalTest {
 protected:
  void ExpectVerdict(const Words& flags, const char* verdict) {
    const nlohmann::json summary = Train("run", flags + Words{"--eval_examples=0"});
    EXPECT_EQ(summary["bottleneck"], verdict) << summary.dump(1);
  }
};

TEST_F(SlowVerdict, ASlowLinkIsTheNetworkThoughTheWorkerBesideThePsWaitsAtTheBarrier) {
  if (!OnCluster({"--speed=200mbit"})) return;
  ExpectVerdict(
      {"-H", "node0,node1", "--image_size=128", "--classes=40", "--batch_size=2", "--steps=30"},
      "network");
}

TEST_F(SlowVerdict, AStragglerIsTheBarrier) {
  ExpectVerdict({"--slow_worker=1:30", "--data=synthetic", "--steps=200"}, "barrier");
  EXPECT_THAT(SummaryOf("run")["bottleneck_evidence"],
              testing::HasSubstr("worker 1's compute time"));
}

TEST_F(SlowVerdict, AlexNetOnOneHostIsCompute) {
  ExpectVerdict({"--model=alexnet", "--steps=3"}, "compute");
}

TEST_F(SlowVerdict, HugeImagesForATinyModelAreTheData) {
  WriteIdxFolder(folder_ / "huge", {.train = 8, .test = 0, .side = 2500});
  ExpectVerdict({"--data=huge", "--image_size=8", "--batch_size=4", "--steps=100"}, "data");
}

TEST_F(SlowVerdict, ManyWorkersWithTinyBatchesOfALargeModelAreTheServer) {
  ExpectVerdict({"--mode=async", "--workers=6", "--optimizer=adam", "--batch_size=1",
                 "--image_size=256", "--classes=50", "--steps=30"},
                "server");
}

TEST_F(SlowMonitoring, EachWorkersTimeAddsUpToTheTrainingTime) {
  for (const Words& flags : std::vector<Words>{
           {"--mode=sync", "--workers=3", "--slots=2", "--servers=2"}, {"--mode=async"}}) {
    const nlohmann::json summary = Train(
        flags[0].substr(2), flags + Words{"--slow_worker=1:200", "--steps=40", "--eval_every=20",
                                          "--batch_size=500", "--image_size=28"});
    for (const auto& process : summary["processes"]) {
      if (process["role"] == "ps") continue;
      double sum = 0;
      for (const double seconds : process["seconds"]) sum += seconds;
      EXPECT_NEAR(sum / summary["train_seconds"].get<double>(), 1, 0.05) << summary.dump(1);
    }
  }
}

TEST_F(Monitoring, EveryJobSamplesItsHostAndEachProcess) {
  for (const std::string mode : {"sync", "single"}) {
    Program train = Start(mode, kEndless + Words{"--mode", mode});
    const auto rows = [&](const std::filesystem::path& file) {
      return std::ranges::count(Contents(file), '\n');
    };
    EXPECT_TRUE(Eventually([&] { return rows(folder_ / mode / "processes.csv") > 12; }));
    train.Signal(SIGINT);
    EXPECT_EQ(train.Wait(), 130);
    const std::string host = SummaryOf(mode)["processes"][0]["host"];
    EXPECT_GT(rows(folder_ / mode / "resources" / (host + ".csv")), 6 + 2);
    EXPECT_THAT(Contents(folder_ / mode / "processes.csv"),
                testing::ContainsRegex("\n[0-9.]+,worker,0," + host +
                                       ",[1-9][0-9.]*,[1-9][0-9.]*,[0-9]+,[0-9]+\n"));
  }
}

TEST_F(Monitoring, TheTraceHasEveryProcessAndNoSpansThatOverlap) {
  Train("run", {"--trace", "--servers=2", "--steps=50"});
  const auto events = nlohmann::json::parse(Contents(folder_ / "run/trace.json"))["traceEvents"];
  std::set<std::string> names;
  std::set<int> processes;
  std::map<int, int64_t> ends;
  for (const auto& event : events) {
    if (event["ph"] != "X") continue;
    names.insert(event["name"].get<std::string>());
    processes.insert(event["pid"].get<int>());
    ASSERT_GE(event["ts"], ends[event["tid"]]);
    ends[event["tid"]] = event["ts"].get<int64_t>() + event["dur"].get<int64_t>();
  }
  EXPECT_EQ(processes.size(), 4);
  EXPECT_THAT(names, testing::IsSupersetOf(
                         {"data", "compute", "network", "barrier", "update", "evaluation"}));
}

}  // namespace
}  // namespace gradwire
