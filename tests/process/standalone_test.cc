// gradwire-ps and gradwire-worker, started by hand.
#include <fmt/core.h>

#include "common/control/control_client.h"
#include "common/wire/conversions.h"
#include "tests/process/hand_started.h"
#include "tests/support/idx_files.h"

namespace gradwire {
namespace {

using Standalone = HandStartedTest;

TEST_F(Standalone, ProcessesStartInAnyOrderSayWhomTheyWaitForAndAllExitZero) {
  AddShard();
  Program first = Worker();
  ASSERT_TRUE(first.Says("Waiting for ps 0 at " + lead_.ToString()));
  Program lead = Ps({"--steps=20"});
  ASSERT_TRUE(lead.Says("Waiting for ps 1 and worker 1"));
  Program second = Worker({"--task_index=0"});
  ASSERT_TRUE(first.Says("Waiting for ps 1\n"));
  Program shard(folder_,
                {"gradwire-ps", "--ps_hosts", ps_hosts_, "--task_index=1", "--run_dir=run"});

  for (Program* program : {&lead, &shard, &first, &second}) EXPECT_TRUE(program->EndsWith(0));
  EXPECT_THAT(first.err(), testing::HasSubstr("Joined as worker 1"));
  Train("launched", {"--steps=20"});
  EXPECT_TRUE(ModelOf("run") == ModelOf("launched"));
}

TEST_F(Standalone, AWorkerThatLeavesBeforeTheStartCanBeStartedAgain) {
  Program lead = Ps({"--steps=5"});
  {
    const Program early = Worker({"--task_index=0"});
    ASSERT_TRUE(lead.Says("Waiting for worker 1"));
  }
  ASSERT_TRUE(lead.Says("has left before the start"));
  Program first = Worker();
  Program second = Worker();
  for (Program* program : {&lead, &first, &second}) EXPECT_TRUE(program->EndsWith(0));
}

TEST_F(Standalone, APortInUseIsNamedAndNothingIsWritten) {
  const FileDescriptor squatter = ListenOn(lead_);
  EXPECT_TRUE(Ps({}).EndsWith(1, lead_.ToString() + " is already in use"));
  EXPECT_FALSE(exists(folder_ / "run"));
}

TEST_F(Standalone, APsThatOtherHostsCouldReachNeedsAToken) {
  ps_hosts_ = "0.0.0.0:2222";
  EXPECT_TRUE(Ps({"--data=nowhere"}).EndsWith(2, "GRADWIRE_TOKEN"));
}

TEST_F(Standalone, NobodyWaitsForEverForAProcessThatNeverComes) {
  EXPECT_TRUE(Worker({"--start_timeout=1"}).EndsWith(1, "did not answer within 1 s"));
  Program worker = Worker();
  EXPECT_TRUE(Ps({"--start_timeout=4"}).EndsWith(1, "waited 4 s for worker 1;"));
  EXPECT_TRUE(worker.EndsWith(1, "waited 4 s for worker 1;"));
  EXPECT_EQ(SummaryOf("run")["status"], "failed");
}

TEST_F(Standalone, WorkersThatDoNotBelongAreRefusedAndTheJobGoesOn) {
  folder_.Write("token", "ours\r\n");
  Program lead = Ps({"--steps=5"}, "ours");
  Program first = Worker({"--task_index=0", "--token_file=token"});
  ASSERT_TRUE(lead.Says("Waiting for worker 1"));

  EXPECT_TRUE(Worker({}, "theirs").EndsWith(2, "runs another job"));
  EXPECT_TRUE(Worker({}, "").EndsWith(2, "GRADWIRE_TOKEN"));
  EXPECT_TRUE(Worker({"--task_index=0"}, "ours").EndsWith(2, "already has worker 0"));
  EXPECT_TRUE(Worker({"--task_index=2"}, "ours").EndsWith(2, "there is no worker 2"));
  EXPECT_TRUE(Worker({"--ps_hosts", ps_hosts_ + ",127.0.0.1:1"}, "ours").EndsWith(2, "same list"));

  EXPECT_TRUE(lead.Says("that has another token"));
  Program second = Worker({}, "ours");
  for (Program* program : {&lead, &first, &second}) EXPECT_TRUE(program->EndsWith(0));
}

TEST_F(Standalone, AnEncryptedJobAdmitsOnlyEncryptingWorkersWithItsToken) {
  EXPECT_TRUE(Ps({"--encrypt"}).EndsWith(2, "GRADWIRE_TOKEN"));
  Program lead = Ps({"--steps=5", "--workers=1", "--encrypt"}, "ours");
  EXPECT_TRUE(Worker({"--encrypt"}, "theirs").EndsWith(2, "GRADWIRE_TOKEN"));
  EXPECT_TRUE(Worker({}, "ours").EndsWith(2, "--encrypt"));
  EXPECT_TRUE(Worker({"--encrypt"}, "ours").EndsWith(0));
  EXPECT_TRUE(lead.EndsWith(0));
}

TEST_F(Standalone, TasksOfASchedulerTakeTheirRolesFromItsVariables) {
  const auto task = [&](const char* rank, const Words& flags) {
    return Program(
        folder_,
        Words{"gradwire", "train", "--data=data", "--run_dir=run", "--ps_hosts", ps_hosts_} + flags,
        {{"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PROCID", rank}});
  };
  EXPECT_TRUE(task("1", {"--workers=2"}).EndsWith(2, "need 3 tasks, but 4 were started"));
  const Words job = {"--steps=5", "--threads=1"};
  for (Program& program :
       std::array{task("3", job), task("2", job), task("1", job), task("0", job)}) {
    EXPECT_TRUE(program.EndsWith(0));
  }
  EXPECT_EQ(SummaryOf("run")["slots"], 3);
}

TEST_F(Standalone, AWorkerOfAnotherVersionOrAnEarlierJobIsToldSo) {
  const Program lead = Ps({});
  const auto refusal = [&](const char* version, uint64_t map_epoch) {
    Transport transport({});
    transport.set_map_epoch(map_epoch);
    Socket socket = Socket::Connect(transport, lead_);
    wire::Header header;
    header.mutable_hello()->set_version(version);
    header.mutable_hello()->set_shards(1);
    socket.Send(header);
    Eventually([&] {
      const auto message = socket.Receive();
      if (message) header = message->header;
      return message.has_value();
    });
    EXPECT_EQ(header.abort().exit_status(), 2);
    return header.abort().reason();
  };
  EXPECT_THAT(refusal("0.0.1", 0), testing::HasSubstr("this is version 0.0.1"));
  EXPECT_THAT(refusal(GRADWIRE_VERSION, 42), testing::HasSubstr("another job"));
}

TEST_F(Standalone, AWorkerWithOtherDataEndsTheJob) {
  Program lead = Ps({"--workers=1"});
  ASSERT_TRUE(lead.Says("Waiting for worker 0"));
  WriteIdxFolder(folder_ / "data", {.train = 1001, .test = 203, .seed = 1});
  EXPECT_TRUE(Worker().EndsWith(2, "is not what ps 0 has read"));
  EXPECT_TRUE(lead.EndsWith(2, "is not what ps 0 has read"));
}

TEST_F(Standalone, AWorkerThatListsTheShardsInAnotherOrderIsToldSo) {
  const std::string a = lead_.ToString();
  const std::string b = AddShard(1);
  const std::string c = AddShard(2);
  Program lead = Ps({"--workers=1"});
  const Program second = Ps({"--task_index=1"});
  const Program third = Ps({"--task_index=2"});
  EXPECT_TRUE(
      Worker({"--ps_hosts", b + "," + a + "," + c}).EndsWith(2, "ps 1 in the place of ps 0"));
  EXPECT_TRUE(Worker({"--ps_hosts", a + "," + c + "," + b}).EndsWith(2, "in the place of"));
  EXPECT_TRUE(lead.EndsWith(2, "give every process the same list"));
}

TEST_F(Standalone, ADeadLastWorkerIsNamedByEveryone) {
  AddShard();
  Program lead = Ps(kEndless + Words{"--workers=1", "--rejoin_timeout=1"});
  Program shard = Ps({"--task_index=1"});
  Program victim = Worker();
  ASSERT_TRUE(lead.Says(kTrainingHasBegun));
  victim.Signal(SIGKILL);
  for (Program* program : {&lead, &shard}) {
    EXPECT_TRUE(program->EndsWith(1, "worker 0 " + PidOf(victim)));
  }
  EXPECT_THAT(lead.err(), testing::HasSubstr("closed its connection"));
}

TEST_F(Standalone, ADeadPsThatDoesNotComeBackIsNamedByItsWorkers) {
  Program lead = Ps(kEndless + Words{"--workers=1", "--rejoin_timeout=1"});
  Program worker = Worker();
  ASSERT_TRUE(lead.Says(kTrainingHasBegun));
  lead.Signal(SIGKILL);
  EXPECT_TRUE(worker.EndsWith(1, "ps 0 at " + lead_.ToString() + " closed its connection"));
}

TEST_F(Standalone, AStoppedLastWorkerExitsAsStoppedAndTheJobAsFailed) {
  Program lead = Ps(kEndless + Words{"--workers=1", "--rejoin_timeout=1"});
  Program worker = Worker();
  ASSERT_TRUE(lead.Says(kTrainingHasBegun));
  worker.Signal(SIGTERM);
  EXPECT_TRUE(worker.EndsWith(143, "stopped by SIGTERM"));
  EXPECT_TRUE(lead.EndsWith(1, "was stopped by SIGTERM"));
}

TEST_F(Standalone, AWorkerThatLivesButDoesNoWorkIsNamed) {
  Program lead = Ps({"--stall_timeout=3"});
  Program healthy = Worker({"--task_index=0"});
  Transport transport({});
  ProcessMonitor monitor(wire::WORKER);
  ControlClient idler(transport, monitor, {wire::WORKER, 1, {lead_}, 60});
  idler.TakePart([&](const wire::Welcome& welcome) {
    Socket socket = Socket::Connect(transport, lead_);
    wire::Header ready;
    ready.set_rank(welcome.rank());
    ready.set_ticket(welcome.ticket());
    ready.mutable_report();
    socket.Send(ready);
    EXPECT_TRUE(lead.EndsWith(1, "no progress for 3 s while waiting for worker 1 ("));
  });
}

}  // namespace
}  // namespace gradwire
