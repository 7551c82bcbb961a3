#include "tests/process/launcher_fixture.h"

namespace gradwire {
namespace {

class LauncherTest : public LauncherFixture {
 protected:
  // A launcher whose gradwire-`program` is this shell script, in which $real is the real one.
  Program LaunchWithStandIn(const std::string& program, const std::string& script,
                            const Words& flags) {
    const std::filesystem::path bin = GRADWIRE_BIN;
    const auto stand_in = folder_.Write(
        "bin/gradwire-" + program,
        fmt::format("#!/bin/bash\nreal='{}/gradwire-{}'\n{}\n", bin.string(), program, script));
    permissions(stand_in, std::filesystem::perms::owner_all);
    copy_file(bin / "gradwire", folder_ / "bin/gradwire");
    const char* other = program == "ps" ? "gradwire-worker" : "gradwire-ps";
    create_symlink(bin / other, folder_ / "bin" / other);
    return {folder_, Words{folder_ / "bin/gradwire", "train", "--data=data", "--threads=1",
                           "--run_dir=run"} +
                         flags};
  }
};

// A ps 0 whose save goes on for as long as there is no file "saved". Descriptor 8 is its
// socket to the launcher, and the twelve bytes are a LauncherNote of kind kSaving.
constexpr const char* kSlowSaver = R"(
echo started >&2
read -r status reason <&8
until [ -e saved ]; do printf '\2\0\0\0\0\0\0\0\0\0\0\0' >&8; sleep 0.1; done
echo "$reason, and saved" >&2
exit "$status")";

TEST_F(LauncherTest, ServersThatAreKilledStoppedOrFrozenAreRestartedAndNoBitChanges) {
  Program train = Launch({"--servers=2", "--worker_timeout=2", "--checkpoint_every=300"});
  ASSERT_TRUE(train.Says(kTrainingHasBegun));
  int restarts = 0;
  for (const int signal : {SIGKILL, SIGTERM, SIGSTOP}) {
    for (const int rank : {0, 1}) {
      const pid_t pid = PidBelow(train.pid(), "ps", rank);
      kill(pid, signal);
      ASSERT_TRUE(TrainsAfter(
          train, fmt::format("Restart {} of at most 10: ps {} (pid {})", ++restarts, rank, pid)));
      EXPECT_FALSE(IsRunning(pid));
    }
  }
  ExpectUndisturbedBits(train);
}

TEST_F(LauncherTest, RestartsEndAtTheirLimit) {
  Program train = Launch({"--max_restarts=1"});
  ASSERT_TRUE(train.Says(kTrainingHasBegun));
  kill(PidBelow(train.pid(), "ps", 0), SIGKILL);
  ASSERT_TRUE(TrainsAfter(train, "Restart 1"));
  kill(PidBelow(train.pid(), "ps", 0), SIGKILL);
  EXPECT_TRUE(train.EndsWith(1, "all that --max_restarts allows, ps 0 (pid"));
  EXPECT_EQ(SummaryOf("run")["status"], "failed");
  EXPECT_TRUE(Start("other", {"--max_restarts=-1"}).EndsWith(2, "--max_restarts"));
}

TEST_F(LauncherTest, ARestartedLeadGoesOnWithFewerWorkersButDoesNotWaitForNone) {
  Program train = Launch({});
  ASSERT_TRUE(train.Says(kTrainingHasBegun));
  kill(PidBelow(train.pid(), "worker", 1), SIGTERM);
  ASSERT_TRUE(TrainsAfter(train, "Not restarting a worker: worker 1"));
  kill(PidBelow(train.pid(), "ps", 0), SIGTERM);
  ASSERT_TRUE(TrainsAfter(train, "Restart 1"));
  EXPECT_EQ(DescendantsOf(train.pid()).size(), 2);

  kill(PidBelow(train.pid(), "worker", 0), SIGKILL);
  kill(PidBelow(train.pid(), "ps", 0), SIGKILL);
  EXPECT_TRUE(train.EndsWith(1, "no worker is left"));
  EXPECT_EQ(SummaryOf("run")["status"], "failed");
}

TEST_F(LauncherTest, ALeadThatDiesBeforeItsClaimStartsAfreshAndOneThatDiesAfterItsSummaryIsDone) {
  Program train = LaunchWithStandIn(
      "ps", R"(if [ -e died ]; then "$real" "$@"; fi; touch died; kill -KILL $$)", {"--steps=20"});
  EXPECT_TRUE(train.EndsWith(0, "The job had completed when ps 0"));
  EXPECT_THAT(train.err(), testing::Not(testing::HasSubstr("Restart 2")));
  EXPECT_EQ(SummaryOf("run")["status"], "completed");
}

TEST_F(LauncherTest, AServerWithAnErrorOfItsOwnIsNotRestarted) {
  Program train = LaunchWithStandIn(
      "ps", R"([[ $* = *task_index=0* ]] && exec "$real" "$@"; echo "no room" >&2; exit 1)",
      {"--servers=2"});
  EXPECT_TRUE(train.EndsWith(1, "exited with status 1: no room"));
  EXPECT_THAT(train.err(), testing::Not(testing::HasSubstr("Restart")));
}

TEST_F(LauncherTest, AWorkerThatDiesBeforeTheStartFailsTheJobOnlyIfTooFewAreLeft) {
  EXPECT_TRUE(LaunchWithStandIn(
                  "worker", R"([[ $* = *task_index=0* ]] && exec "$real" "$@"; kill -KILL $$)", {})
                  .EndsWith(1, "worker 1 (pid"));
  EXPECT_TRUE(Program(folder_, {folder_ / "bin/gradwire", "train", "--data=data", "--threads=1",
                                "--run_dir=fewer", "--steps=20", "--min_workers=1"})
                  .EndsWith(0));
}

TEST_F(LauncherTest, CtrlCWaitsForASaveThatOutlastsEveryOtherDeadline) {
  Program train = LaunchWithStandIn("ps", kSlowSaver, {});
  ASSERT_TRUE(train.Says("started"));
  train.Signal(SIGINT);
  sleep(9);
  folder_.Write("saved", "");
  EXPECT_TRUE(train.EndsWith(130, "stopped by SIGINT, and saved"));
}

TEST_F(LauncherTest, ASecondCtrlCEndsEveryProcessInTheMiddleOfASave) {
  Program train = Launch({"--servers=2", "--worker_timeout=600"});
  ASSERT_TRUE(train.Says(kTrainingHasBegun));
  const std::vector<pid_t> family = DescendantsOf(train.pid());
  kill(PidBelow(train.pid(), "ps", 1), SIGSTOP);  // the save needs its state
  train.Signal(SIGINT);
  sleep(1);
  ASSERT_TRUE(IsRunning(train.pid()));
  train.Signal(SIGINT);
  EXPECT_TRUE(train.EndsWith(130));
  EXPECT_TRUE(Eventually([&] { return std::ranges::none_of(family, IsRunning); }));
}

}  // namespace
}  // namespace gradwire
