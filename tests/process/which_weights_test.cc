// Which of a run's states is its model: with early stopping, and after a resume.
#include <csignal>

#include "common/checkpoint/checkpoint_folder.h"
#include "tests/process/hand_started.h"

namespace gradwire {
namespace {

class WhichWeights : public ProcessTest {
 protected:
  nlohmann::json Evaluate(const std::string& run) {
    Program eval(folder_, {"gradwire", "eval", run, "--json"});
    EXPECT_TRUE(eval.EndsWith(0));
    return nlohmann::json::parse(eval.out());
  }

  // Its best step is early, and it would go on for long after.
  const Words job_ = {"--slots=2", "--eval_every=3", "--lr=0.1", "--lr_schedule=fixed",
                      "--validation_share=0.1"};
  const Words stopping_ = {"--steps=100000", "--early_stopping=2", "--min_improvement=0.02"};
};

TEST_F(WhichWeights, EarlyStoppingMakesTheBestWeightsTheModelAndGivesTheirScores) {
  const nlohmann::json single = Train("single", job_ + stopping_ + Words{"--mode=single"});
  const int best = single["best_step"];
  ASSERT_EQ(single["steps"], best + 6);
  EXPECT_EQ(single["model_step"], best);
  const nlohmann::json plain =
      Train("plain", job_ + Words{"--mode=single", fmt::format("--steps={}", best)});
  Train("sync", job_ + stopping_ + Words{"--servers=2", "--checkpoint_every=0"});
  for (const char* run : {"single", "sync"}) {
    EXPECT_TRUE(ModelOf(run) == ModelOf("plain")) << run;
    for (const char* key : {"test_loss", "test_accuracy", "validation_loss"})
      EXPECT_EQ(SummaryOf(run)[key], plain[key]) << key << " of " << run;
  }

  const nlohmann::json async = Train("async", job_ + stopping_ + Words{"--mode=async"});
  EXPECT_NEAR(Evaluate("async")["loss"].get<double>(), async["test_loss"].get<double>(), 1e-5);
}

TEST_F(WhichWeights, TheBestWeightsOutliveTheDeathOfEitherShard) {
  // Only the first evaluation can be the best.
  Program train = Start(
      "run", job_ + Words{"--steps=1000000000", "--early_stopping=1000000", "--min_improvement=100",
                          "--servers=2", "--checkpoint_every=6", "--optimizer=adam"});
  ASSERT_TRUE(train.Says("Saved step 12 "));
  int recoveries = 0;
  for (const char* shard : {"ps 1", "ps 0"}) {
    for (const pid_t pid : DescendantsOf(train.pid())) {
      const std::string command = CommandLineOf(pid);
      if (command.find("gradwire-ps") != std::string::npos &&
          command.find(fmt::format("--task_index={}", shard[3])) != std::string::npos)
        kill(pid, SIGKILL);
    }
    ++recoveries;
    ASSERT_TRUE(Eventually([&] {
      const std::string events = Contents(folder_ / "run/events.jsonl");
      return Occurrences(events, "\"recovery\"") == recoveries &&
             events.find("\"save\"", events.rfind("\"recovery\"")) != std::string::npos;
    })) << shard;
  }
  train.Signal(SIGINT);
  ASSERT_TRUE(train.EndsWith(130));

  const nlohmann::json ended = Train("run", {"--resume", "--early_stopping=1", "--mode=single"});
  const nlohmann::json plain =
      Train("plain", job_ + Words{"--mode=single", "--steps=3", "--optimizer=adam"});
  EXPECT_EQ(ended["model_step"], 3);
  EXPECT_EQ(ended["test_loss"], plain["test_loss"]);
  EXPECT_TRUE(ModelOf("run") == ModelOf("plain"));
}

TEST_F(WhichWeights, AfterAnInterruptedResumeEvalUsesTheNewestState) {
  const Words job = {"--mode=single", "--lr_schedule=fixed"};
  Train("run", job + Words{"--steps=2"});
  Program resumed = Start("run", {"--resume", "--steps=1000000000", "--log_every=200"});
  ASSERT_TRUE(resumed.Says(kTrainingHasBegun));
  resumed.Signal(SIGINT);
  ASSERT_TRUE(resumed.EndsWith(130));
  const int steps = SummaryOf("run")["steps"];
  Train("whole", job + Words{fmt::format("--steps={}", steps)});
  EXPECT_EQ(Evaluate("run")["loss"], Evaluate("whole")["loss"]);

  const std::string newest = CheckpointFolder(RunDirectory("run")).PathOf(steps);
  Program tuned = Start("tuned", {"--init_weights=run", "--steps=1"});
  EXPECT_TRUE(tuned.EndsWith(2, "run/model.safetensors is older than "));
  EXPECT_TRUE(tuned.Says(newest));
  remove(folder_ / "run/events.jsonl");
  EXPECT_TRUE(Program(folder_, {"gradwire", "eval", "run"})
                  .EndsWith(2, "run/model.safetensors and " + newest));
}

}  // namespace
}  // namespace gradwire
