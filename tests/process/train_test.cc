#include <numeric>

#include "common/base/host.h"
#include "tests/process/harness.h"
#include "tests/support/idx_files.h"

namespace gradwire {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using TrainCommandTest = ProcessTest;
using SlowAccuracy = ProcessTest;
using SlowTeardown = ProcessTest;

TEST_F(TrainCommandTest, LeavesARunDirectoryAndPrintsTheResultOnStdoutAndProgressOnStderr) {
  Program train = Start("my run", {"--epochs=2", "--log_every=4", "--servers=2"});
  ASSERT_TRUE(train.EndsWith(0, "Average "));
  EXPECT_THAT(train.out(), ContainsRegex("Test accuracy +[0-9.]+% of 203 examples"));
  EXPECT_THAT(train.err(), ContainsRegex("\n[-0-9]{10} [:.0-9]{15}: step 4, loss = [.0-9]+ "
                                         "\\([.0-9]+ examples/sec; [.0-9]+ sec/batch\\)\n"));

  const nlohmann::json summary = SummaryOf("my run");
  EXPECT_EQ(summary["status"], "completed");
  EXPECT_EQ(summary["steps"], 12);
  EXPECT_EQ(summary["examples"], 2002);
  EXPECT_EQ(summary["staleness"]["histogram"], nlohmann::json({22}));
  EXPECT_GT(summary["test_accuracy"], 0.9);
  ASSERT_EQ(summary["processes"].size(), 4);
  int64_t sent = 0;
  for (const auto& process : summary["processes"]) {
    EXPECT_GT(process["peak_rss_mb"], 1);
    EXPECT_GT(process["cpu_seconds"], 0);
    if (process["role"] == "worker") sent += process["bytes_sent"].get<int64_t>();
  }
  EXPECT_GT(sent, 22 * WeightsOf("my run").size() * sizeof(float));

  // Rows every four steps, and at the evaluations after steps 6 and 12.
  EXPECT_THAT(
      Contents(folder_ / "my run/metrics.csv"),
      testing::MatchesRegex("step,time,examples,train_loss,test_loss,test_accuracy,[a-z_,]+\n"
                            "4,[^,]+,800,[^,]+,,,[^\n]+\n6,[^,]+,1001,[^,]+,[0-9][^\n]+\n"
                            "8,[^\n]+\n12,[^,]+,2002,[^\n]+\n"));
  for (const char* log : {"ps-0.log", "ps-1.log", "worker-0.log", "worker-1.log"}) {
    EXPECT_NE(Contents(folder_ / "my run/logs" / log), "") << log;
  }
}

TEST_F(TrainCommandTest, AsyncAppliesEveryBatchByItselfAndReportsStaleness) {
  const nlohmann::json summary =
      Train("run", {"--mode=async", "--workers=3", "--servers=2", "--image_size=128",
                    "--classes=40", "--batch_size=20", "--epochs=1", "--optimizer=adam"});
  const auto histogram = summary["staleness"]["histogram"].get<std::vector<int>>();
  EXPECT_EQ(summary["examples"], 1001);
  EXPECT_EQ(summary["updates"], 51);
  EXPECT_EQ(std::accumulate(histogram.begin(), histogram.end(), 0), 51);
  EXPECT_GT(summary["staleness"]["mean"], 0);
  EXPECT_EQ(summary["staleness"]["max"], histogram.size() - 1);
}

TEST_F(TrainCommandTest, SharesTheCoresAndMakesANewFolderForEachRun) {
  for (int run = 0; run < 2; ++run) {
    ASSERT_TRUE(Program(folder_, {"gradwire", "train", "--data=data", "--steps=1"}).EndsWith(0));
  }
  int runs = 0;
  for (const auto& run : std::filesystem::directory_iterator(folder_ / "runs")) {
    ++runs;
    EXPECT_THAT(Contents(run.path() / "config.pbtxt"),
                HasSubstr("threads: " + std::to_string(std::max(1, UsableCores() / 2)) + "\n"));
  }
  EXPECT_EQ(runs, 2);
}

TEST_F(TrainCommandTest, TrainsOnDataWithoutATestSplit) {
  WriteIdxFolder(folder_ / "untested", {.test = 0});
  EXPECT_TRUE(
      Train("run", {"--data=untested", "--test_share=0", "--steps=5"})["test_accuracy"].is_null());
}

TEST_F(TrainCommandTest, DrawsABarAndTakesItAwayAgain) {
  Program train = Start("run", {"--steps=3", "--progress=bar"});
  ASSERT_EQ(train.Wait(), 0);
  EXPECT_THAT(train.err(), ContainsRegex("\\[=+ +\\] step 1/3  loss [.0-9]+ .* left"));
  EXPECT_THAT(train.err(), testing::EndsWith("\r\033[K"));
}

TEST_F(TrainCommandTest, EveryProgramAnswersHelpOnStdout) {
  for (const Words& command : std::vector<Words>{{"gradwire"},
                                                 {"gradwire", "train"},
                                                 {"gradwire", "doctor"},
                                                 {"gradwire-ps"},
                                                 {"gradwire-worker"}}) {
    Program help(folder_, command + Words{"--help"});
    EXPECT_EQ(help.Wait(), 0);
    EXPECT_THAT(help.out(), testing::StartsWith("Usage: " + command[0]));
  }
}

TEST_F(SlowTeardown, TwoHundredJobsInARowAllEnd) {
  for (int run = 0; run < 200; ++run) {
    const Words flags = {"--steps=2", run % 2 == 0 ? "--mode=sync" : "--mode=async",
                         run % 3 == 0 ? "--servers=2" : "--servers=1"};
    ASSERT_TRUE(Start(std::to_string(run), flags).EndsWith(0)) << run;
  }
}

TEST_F(SlowAccuracy, TheDefaultsLearnFashionMnistInBothModes) {
  EXPECT_GT(Train("sync", {"--data=fashion-mnist"})["test_accuracy"], 0.82);
  EXPECT_GT(
      Train("async", {"--data=fashion-mnist", "--mode=async", "--workers=8"})["test_accuracy"],
      0.82);
}

TEST_F(SlowAccuracy, TheCoursesRecipeGivesTheCoursesAccuracyOnMnist) {
  const char* data = std::getenv("GRADWIRE_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "set GRADWIRE_TEST_DATA to a folder that holds mnist/";
  const Words recipe = {"--config=" GRADWIRE_SOURCE "/configs/logreg_course.pbtxt", "--data",
                        std::string(data) + "/mnist"};
  EXPECT_NEAR(Train("sync", recipe)["test_accuracy"], 0.8843, 0.005);
  EXPECT_NEAR(Train("async", recipe + Words{"--mode=async"})["test_accuracy"], 0.9019, 0.005);
}

TEST_F(SlowAccuracy, EveryExampleJobRuns) {
  int jobs = 0;
  for (const auto& file : std::filesystem::directory_iterator(GRADWIRE_SOURCE "/configs")) {
    if (file.path().extension() != ".pbtxt") continue;
    const nlohmann::json summary =
        Train(file.path().stem(), {"--config", file.path(), "--steps=1", "--batch_size=2",
                                   "--eval_examples=2", "--image_size=67"});
    EXPECT_EQ(summary["status"], "completed");
    ++jobs;
  }
  EXPECT_GT(jobs, 0);
}

}  // namespace
}  // namespace gradwire
