// Model files, held-out splits, early stopping and fine-tuning, through whole jobs.
#include <fmt/core.h>

#include "tests/process/harness.h"
#include "tests/support/idx_files.h"

namespace gradwire {
namespace {

using OwnModel = ProcessTest;
using SlowOwnModel = ProcessTest;

constexpr const char* kEveryLayer = R"(
defaults { batch_size: 16 lr: 0.05 momentum: 0.9 weight_decay: 0.01 flip: true crop_padding: 1 contrast: 0.2 }
layer { convolution { filters: 4 kernel: 3 padding: 1 } bias { rate_factor: 2 decay_factor: 0 } }
layer { batch_norm {} }
layer { relu {} }
layer { lrn { size: 3 } }
layer { convolution { filters: 4 kernel: 3 padding: 1 groups: 2 } }
layer { max_pool { window: 2 round_up: true } }
layer { average_pool { window: 2 stride: 1 } }
layer { dropout { rate: 0.1 } }
layer { dense {} }
)";

TEST_F(OwnModel, OfEveryLayerReachesTheSameBitsInAnyLayoutAndThroughAResume) {
  const auto file = folder_.Write("net.pbtxt", kEveryLayer);
  const Words job = {"--model=net.pbtxt", "--slots=3", "--steps=12"};
  Train("single", job + Words{"--mode=single"});
  Train("sync", job + Words{"--workers=2", "--servers=2"});
  EXPECT_TRUE(ModelOf("sync") == ModelOf("single"));
  Train("parts", job + Words{"--steps=5", "--workers=1"});
  remove(file);
  Train("parts", {"--resume", "--steps=12"});
  EXPECT_TRUE(ModelOf("parts") == ModelOf("single"));
  Train("again", {"--config=single/config.pbtxt"});
  EXPECT_TRUE(ModelOf("again") == ModelOf("single"));
}

TEST_F(OwnModel, DataWithoutATestSplitHasAShareHeldOutApartFromValidation) {
  WriteIdxFolder(folder_ / "lone", {.train = 1000, .test = 0});
  const Words job = {"--data=lone", "--epochs=1", "--mode=single"};
  Program train = Start("both", job + Words{"--validation_share=0.2"});
  ASSERT_TRUE(train.EndsWith(0));
  EXPECT_THAT(train.err(),
              testing::HasSubstr("no test split, so 100 of its 1,000 examples are held out"));
  EXPECT_THAT(
      train.out(),
      testing::ContainsRegex("Validation .* of 200 examples.*\nTest accuracy .* of 100 examples"));
  EXPECT_EQ(SummaryOf("both")["examples"], 700);
  EXPECT_EQ(Train("asked", job + Words{"--test_share=0.25"})["examples"], 750);
  EXPECT_EQ(Train("default", job)["examples"], 900);
}

TEST_F(OwnModel, EarlyStoppingEndsAtOneStepInEveryLayoutAndStaysEnded) {
  const Words job = {"--slots=2",          "--steps=100000",         "--eval_every=3",
                     "--early_stopping=2", "--min_improvement=0.02", "--lr=0.1"};
  const nlohmann::json single = Train("single", job + Words{"--mode=single"});
  const nlohmann::json sync = Train("sync", job + Words{"--servers=2", "--checkpoint_every=3"});
  EXPECT_EQ(single["stopped_early"], true);
  EXPECT_EQ(single["steps"], single["best_step"].get<int>() + 6);
  for (const char* key : {"steps", "validation_loss", "test_loss", "status"})
    EXPECT_EQ(sync[key], single[key]) << key;
  EXPECT_TRUE(ModelOf("sync") == ModelOf("single"));
  for (const char* run : {"sync", "single"}) {
    EXPECT_EQ(Train(run, {"--resume"})["steps"], single["steps"]);
    EXPECT_GT(Train(run, {"--resume", "--early_stopping=4"})["steps"], single["steps"]);
  }
  const nlohmann::json async = Train("async", job + Words{"--mode=async", "--eval_examples=0"});
  EXPECT_EQ(async["stopped_early"], true);
  EXPECT_TRUE(async["test_accuracy"].is_null());
}

TEST_F(OwnModel, FineTuningKeepsAllButALastLayerThatDiffers) {
  folder_.Write(
      "frozen.pbtxt",
      R"(layer { name: "body" dense { outputs: 6 } weight { rate_factor: 0 } bias { rate_factor: 0 } }
                                   layer { name: "head" dense {} })");
  const Words job = {"--model=frozen.pbtxt", "--steps=3", "--mode=single"};
  Train("first", job);
  Program tuning = Start("tuned", job + Words{"--init_weights=first", "--classes=23", "--seed=9"});
  ASSERT_TRUE(tuning.EndsWith(0));
  EXPECT_THAT(tuning.err(), testing::HasSubstr("head.weight is drawn afresh for 23 classes"));
  std::vector<float> body = WeightsOf("tuned");
  body.resize(body.size() - 7 * 23);
  EXPECT_TRUE(std::equal(body.begin(), body.end(), WeightsOf("first").begin()));
  EXPECT_TRUE(Start("other", {"--init_weights=first"}).EndsWith(2, "does not fit this model"));
}

TEST_F(OwnModel, ARunIsNotMixedUpWithDataThatHasChanged) {
  const auto write = [&](const std::string& header, const std::string& second_class, int rows) {
    std::string text = header + ",label\n";
    for (int row = 0; row < rows; ++row)
      text += fmt::format("{}.5,{},{}\n", row, row % 7, row % 2 ? second_class : "b");
    folder_.Write("t.csv", text);
  };
  folder_.Write("net.pbtxt", "layer { dense { outputs: 3 } } layer { dense {} }");
  const Words job = {"--data=t.csv", "--model=net.pbtxt", "--mode=single", "--steps=2"};
  write("x,y", "c", 50);
  Train("first", job);
  EXPECT_TRUE(Program(folder_, {"gradwire", "eval", "first"}).EndsWith(0));
  write("x,y", "a", 51);
  EXPECT_TRUE(Program(folder_, {"gradwire", "eval", "first"}).EndsWith(2));
  EXPECT_TRUE(
      Start("renamed", job + Words{"--init_weights=first"}).Says("dense2.weight is drawn afresh"));
  write("x,y", "c", 51);
  EXPECT_TRUE(
      Program(folder_, {"gradwire", "eval", "first"}).EndsWith(2, "has changed since the run"));
  write("x,z", "c", 50);
  EXPECT_TRUE(Start("other", job + Words{"--init_weights=first"}).EndsWith(2, "has no column 'y'"));
}

// The batch is one image over and over, so a small one stands for the course's 128.
TEST_F(SlowOwnModel, TheCoursesAlexNetPrintsTheCoursesLoss) {
  const nlohmann::json summary =
      Train("run", {"--model=alexnet_cs744", "--data=synthetic_one", "--batch_size=2", "--steps=10",
                    "--eval_examples=0", "--checkpoint_every=0", "--histogram_every=0"});
  EXPECT_NEAR(summary["train_loss"], 1.96, 0.01);
  EXPECT_LT(summary["train_cross_entropy"], 0.01);
}

}  // namespace
}  // namespace gradwire
