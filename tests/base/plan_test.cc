#include "common/job/plan.h"

#include <numeric>
#include <set>

#include <gmock/gmock.h>

#include "common/job/example_order.h"

namespace gradwire {
namespace {

TEST(JobPlan, EveryEpochCoversEveryExampleOnceWhateverDivides) {
  for (const auto& [examples, batch, slots] :
       {std::tuple{1001, 100, 3}, {2, 100, 3}, {2, 1, 3}, {600, 100, 2}, {7, 2, 1}}) {
    JobPlan plan{.train_examples = examples, .batch_size = batch, .slots = slots};
    int64_t seen = 0;
    for (int64_t step = 0; step < 3 * plan.StepsPerEpoch(); ++step) {
      const int64_t before = seen;
      for (int64_t slot = plan.FirstSlot(step); slot < plan.FirstSlot(step + 1); ++slot) {
        const ExampleRange range = plan.ExamplesOf(slot);
        EXPECT_EQ(plan.StepOf(slot), step);
        EXPECT_GT(range.count, 0);
        EXPECT_EQ(range.epoch * examples + range.first, seen);
        seen += range.count;
      }
      EXPECT_EQ(plan.ExamplesInUpdate(plan.FirstSlot(step + 1) - 1), seen - before);
    }
    EXPECT_EQ(seen, 3 * examples);
  }
}

TEST(JobPlan, EvaluatesAtEachIntervalAndAtTheEnd) {
  const auto cuts = [](const JobPlan& plan) {
    std::vector<int64_t> steps;
    for (int64_t done = 0; done <= plan.steps; ++done) {
      if (plan.EvaluatesAfter(done)) steps.push_back(done);
    }
    return steps;
  };
  EXPECT_THAT(cuts({.steps = 7, .eval_examples = 1, .eval_every = 3}),
              testing::ElementsAre(3, 6, 7));
  EXPECT_THAT(cuts({.steps = 7, .eval_examples = 1, .eval_every = 0}), testing::ElementsAre(7));
  EXPECT_THAT(cuts({.steps = 7, .eval_examples = 0, .eval_every = 3}), testing::IsEmpty());
}

TEST(JobPlan, AnEvaluationsPartsCoverItsExamplesOnce) {
  for (const int64_t examples : {1, 99, 1000, 10'001}) {
    const JobPlan plan{.batch_size = 32, .eval_examples = examples};
    int64_t seen = 0;
    for (int64_t part = 0; part < plan.EvalParts(); ++part) {
      EXPECT_EQ(plan.ExamplesOfEvalPart(part).first, seen);
      seen += plan.ExamplesOfEvalPart(part).count;
    }
    EXPECT_EQ(seen, examples);
  }
}

std::vector<int64_t> WholeOrder(int64_t size, uint64_t seed, int64_t epoch) {
  const ExampleOrder order(size, seed, epoch);
  std::vector<int64_t> indices(size);
  for (int64_t position = 0; position < size; ++position) indices[position] = order[position];
  return indices;
}

TEST(ExampleOrder, IsAPermutationOfAnySize) {
  for (const int64_t size : {1, 2, 3, 4, 5, 16, 17, 1001, 60'000}) {
    const std::vector<int64_t> order = WholeOrder(size, 7, 3);
    const std::set<int64_t> distinct(order.begin(), order.end());
    EXPECT_EQ(std::ssize(distinct), size);
    EXPECT_EQ(*distinct.rbegin(), size - 1);
  }
}

TEST(ExampleOrder, DiffersByEpochAndSeedAndMixesDataThatIsSortedByClass) {
  const std::vector<int64_t> order = WholeOrder(10'000, 0, 0);
  EXPECT_NE(order, WholeOrder(10'000, 0, 1));
  EXPECT_NE(order, WholeOrder(10'000, 1, 0));
  for (auto batch = order.begin(); batch != order.end(); batch += 500) {
    EXPECT_NEAR(std::count_if(batch, batch + 500, [](int64_t i) { return i < 5000; }), 250, 50);
  }
}

}  // namespace
}  // namespace gradwire
