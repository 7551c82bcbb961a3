// Disks that are full or stand still, under the records and under the weights. /dev/full stands for
// the first, and a pipe that nobody reads for the second.
#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "common/checkpoint/checkpoint_folder.h"
#include "tests/process/hand_started.h"

namespace gradwire {
namespace {

class DiskTrouble : public ProcessTest {
 protected:
  void Fill(const std::string& run, const Words& files) {
    for (const std::string& file : files) {
      create_directories((folder_ / run / file).parent_path());
      std::filesystem::create_symlink("/dev/full", folder_ / run / file);
    }
  }

  // No file can be renamed over a folder that holds something.
  void BlockModelOf(const std::string& run) {
    remove(folder_ / run / "model.safetensors");
    folder_.Write(run + "/model.safetensors/obstacle", "");
  }

  Program Resume(const std::string& run, const Words& flags) {
    return {folder_, Words{"gradwire", "train", "--resume", "--run_dir", run} + flags};
  }

  std::filesystem::path RescuedRun() const {
    return std::filesystem::directory_iterator(folder_ / "cache/rescued")->path();
  }
};

TEST_F(DiskTrouble, NoRecordThatCannotBeWrittenEndsAJob) {
  for (const std::string mode : {"sync", "single"}) {
    Fill(mode, {"events.jsonl", "processes.csv", "logs/ps-0.log", "logs/worker-0.log"});
    for (const char* name : {"/tensorboard", "/resources", "/trace.json/obstacle"})
      folder_.Write(mode + name, "");
    Program train = Start(mode, {"--mode", mode, "--steps=20", "--trace"});
    ASSERT_TRUE(train.EndsWith(0));
    for (const char* name :
         {"events.jsonl", "processes.csv", "tensorboard/", "resources/", "-0.log"})
      EXPECT_THAT(train.err(),
                  testing::ContainsRegex("Warning: a record[^\n]*" + std::string(name)));
    EXPECT_EQ(SummaryOf(mode)["status"], "completed");
    EXPECT_EQ(SummaryOf(mode)["saves"], 1);
    EXPECT_THAT(SummaryOf(mode)["events"].dump(), testing::HasSubstr("record_failed"));
    EXPECT_EQ(TimelessMetrics(folder_ / mode).size(), 20);
  }
}

TEST_F(DiskTrouble, NoRecordThatCannotBeWrittenEndsAProgram) {
  Fill("run", {"events.jsonl", "logs/rank-0.log"});
  folder_.Write("run/tensorboard", "");
  Program run(folder_,
              {"gradwire", "run", "--workers=1", "--run_dir=run", "--", "/bin/echo", "hi"});
  ASSERT_TRUE(run.EndsWith(0));
  EXPECT_THAT(run.out(), testing::HasSubstr("] hi\n"));
  EXPECT_THAT(run.err(), testing::HasSubstr("rank-0.log (no space left"));
  EXPECT_EQ(SummaryOf("run")["status"], "completed");
}

TEST_F(DiskTrouble, RecordsLeaveRoomForTheWeightsOnASmallDisk) {
  // The disk is mounted in a namespace of the job's own, and goes with it.
  const auto on_small_disk = [&](const std::string& command) {
    return Program(folder_, {"/usr/bin/unshare", "--mount", "sh", "-c",
                             "mount -t tmpfs -o size=256k none small && " + command, "sh",
                             std::string(GRADWIRE_BIN) + "/gradwire"});
  };
  create_directory(folder_ / "small");
  if (on_small_disk("true").Wait() != 0) GTEST_SKIP() << "mounting a small disk needs root";
  Program train = on_small_disk(
      "\"$1\" train --data=data --mode=single --threads=1 --batch_size=1 --steps=3000 "
      "--log_every=1 "
      "--eval_every=0 --histogram_every=0 --run_dir=small/run && cp -r small/run run");
  ASSERT_TRUE(train.EndsWith(0));
  EXPECT_TRUE(train.Says("is kept for the weights"));
  EXPECT_FALSE(ModelOf("run").empty());
  EXPECT_EQ(SummaryOf("run")["saves"], 1);
}

TEST_F(DiskTrouble, TrainingAndSavingGoOnWhileRecordsStandStill) {
  const Words stalled = {"run/events.jsonl", "run/logs/ps-0.log", "run/logs/worker-0.log"};
  create_directories(folder_ / "run/logs");
  for (const std::string& name : stalled) ASSERT_EQ(mkfifo((folder_ / name).c_str(), 0600), 0);
  Program train = Start("run", kEndless + Words{"--checkpoint_every=100"});
  ASSERT_TRUE(train.Says("Saved step 300 "));
  EXPECT_EQ(TimelessMetrics(folder_ / "run").size(), 0) << "its writer is held up too";

  std::vector<FileDescriptor> readers;
  readers.reserve(stalled.size());
  for (const std::string& name : stalled)
    readers.emplace_back(open((folder_ / name).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  train.Signal(SIGINT);
  ASSERT_TRUE(train.EndsWith(130));
  EXPECT_EQ(SummaryOf("run")["losses"], 0);
  EXPECT_EQ(TimelessMetrics(folder_ / "run").size(),
            (SummaryOf("run")["steps"].get<int>() + 199) / 200);
}

TEST_F(DiskTrouble, AFailedLastSaveIsTriedAgainUntilThereIsRoom) {
  for (const std::string mode : {"sync", "single"}) {
    Train(mode, {"--mode", mode, "--slots=2", "--steps=2"});
    BlockModelOf(mode);
    Program train = Resume(mode, {"--steps=4"});
    ASSERT_TRUE(train.Says("Step 4 is not saved: cannot write"));
    remove_all(folder_ / mode / "model.safetensors");
    ASSERT_TRUE(train.EndsWith(0));
    EXPECT_EQ(SummaryOf(mode)["status"], "completed");
  }
  EXPECT_FALSE(ModelOf("sync").empty());
  EXPECT_TRUE(ModelOf("sync") == ModelOf("single"));
}

TEST_F(DiskTrouble, AModelThatItsFolderNeverTakesIsSavedElsewhere) {
  const Words job = {"--mode=single", "--lr_schedule=fixed"};
  Train("whole", job + Words{"--steps=4"});
  Train("run", job + Words{"--steps=2"});
  BlockModelOf("run");
  Program train = Resume("run", {"--steps=4", "--stall_timeout=2"});
  ASSERT_TRUE(train.EndsWith(1, "the model is saved in "));
  EXPECT_TRUE(train.Says("gradwire eval " + RescuedRun().string()));
  EXPECT_TRUE(ModelOf(RescuedRun()) == ModelOf("whole"));
  EXPECT_EQ(status(RescuedRun()).permissions(), std::filesystem::perms::owner_all);
  EXPECT_TRUE(Program(folder_, {"gradwire", "eval", RescuedRun()}).EndsWith(0));
}

TEST_F(DiskTrouble, AJobWhoseCheckpointsKeepFailingStopsAndGoesOnFromElsewhere) {
  const Words job = {"--slots=2", "--lr_schedule=fixed", "--optimizer=adam"};
  folder_.Write("run/checkpoints", "");
  Program train = Start("run", kEndless + job +
                                   Words{"--servers=2", "--checkpoint_seconds=0.1",
                                         "--stall_timeout=3", "--slow_worker=0:20"});
  ASSERT_TRUE(train.EndsWith(1, "go on there with gradwire train --resume --run_dir "));
  const int steps = SummaryOf("run")["steps"];
  const int64_t rescued = CheckpointFolder(RunDirectory(RescuedRun())).List().rbegin()->first;
  EXPECT_GE(rescued, steps - 1) << "the steps during the retries are saved too";

  const std::string length = fmt::format("--steps={}", steps + 3);
  Program resumed = Resume(RescuedRun(), {length, "--stall_timeout=600"});
  ASSERT_TRUE(resumed.EndsWith(0));
  EXPECT_TRUE(resumed.Says(fmt::format("Resuming from step {},", rescued)));
  Train("whole", job + Words{length, "--mode=single"});
  EXPECT_TRUE(ModelOf(RescuedRun()) == ModelOf("whole"));
}

TEST_F(DiskTrouble, AStoppedJobWhoseFolderIsFullSavesElsewhereAtOnce) {
  folder_.Write("run/checkpoints", "");
  Program train = Start("run", kEndless + Words{"--mode=single"});
  ASSERT_TRUE(train.Says(kTrainingHasBegun));
  train.Signal(SIGTERM);
  ASSERT_TRUE(train.EndsWith(143));
  EXPECT_TRUE(train.Says("--resume --run_dir " + RescuedRun().string()));
  EXPECT_EQ(CheckpointFolder(RunDirectory(RescuedRun())).List().rbegin()->first,
            SummaryOf("run")["steps"]);
}

TEST_F(DiskTrouble, AFolderThatIsTakenFromUnderAJobBecomesAWholeRunAgain) {
  Program train = Start("run", kEndless + Words{"--mode=single"});
  ASSERT_TRUE(train.Says(kTrainingHasBegun));
  ASSERT_TRUE(Eventually([&] { return !TimelessMetrics(folder_ / "run").empty(); }));
  rename(folder_ / "run", folder_ / "moved");
  train.Signal(SIGTERM);
  ASSERT_TRUE(train.EndsWith(143));
  EXPECT_EQ(Contents(folder_ / "run/data.pbtxt"), Contents(folder_ / "moved/data.pbtxt"));
  const int steps = SummaryOf("run")["steps"];
  Program resumed = Resume("run", {fmt::format("--steps={}", steps + 1)});
  ASSERT_TRUE(resumed.EndsWith(0));
  EXPECT_TRUE(resumed.Says(fmt::format("Resuming from step {},", steps)));
  EXPECT_TRUE(Program(folder_, {"gradwire", "eval", "run"}).EndsWith(0));
}

}  // namespace
}  // namespace gradwire
