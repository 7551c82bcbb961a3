#include "setup/recipes.h"

#include <gtest/gtest.h>

namespace gradwire {
namespace {

TEST(Recipes, AGivenRateIsNeitherRescaledNorScheduled) {
  JobConfig asked;
  asked.set_mode("async");
  asked.set_workers(8);
  EXPECT_EQ(WithDefaults(asked).lr_schedule(), "cosine");
  asked.set_lr(0.3);
  EXPECT_EQ(WithDefaults(asked).lr(), 0.3);
  EXPECT_EQ(WithDefaults(asked).lr_schedule(), "fixed");
}

TEST(Recipes, ResolvingAResolvedJobChangesNothing) {
  for (const char* model : {"logreg", "alexnet"}) {
    for (const char* mode : {"single", "sync", "async"}) {
      JobConfig asked;
      asked.set_model(model);
      asked.set_mode(mode);
      const JobConfig resolved = WithDefaults(asked);
      EXPECT_EQ(resolved.slots(), asked.mode() == "single" ? 1 : 2);
      EXPECT_EQ(WithDefaults(resolved).DebugString(), resolved.DebugString());
    }
  }
}

}  // namespace
}  // namespace gradwire
