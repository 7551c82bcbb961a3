// Gives each fuzz target its seeds, and the inputs in corpus/TARGET/ that once broke it.
#include <gtest/gtest.h>

#include "common/job/limits.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/tiny_job.h"

namespace gradwire {
namespace {

// Or the fuzzer would start from inputs that end at the first check.
TEST(Fuzz, EveryTargetAcceptsItsSeeds) {
  for (const auto& [name, target] : FuzzTargets()) {
    for (const std::string& seed : target.seeds()) EXPECT_NO_THROW(target.read(seed)) << name;
  }
}

// A ps refuses in silence, so the test above cannot tell.
TEST(Fuzz, TheSeedConversationTakesTheJobToItsEndInEveryMode) {
  for (unsigned variant = 0; variant < kTinyJobs; ++variant) {
    const ProcessOptions options = FreshRunOptions();
    LeadServerPeer lead(options, TinyJob(variant), TinyBeginning());
    for (const Sent& sent : TinyConversation(0)) lead.Deliver(sent);
    EXPECT_TRUE(lead.finished()) << variant;
  }
}

TEST(Fuzz, EveryFindingIsAcceptedOrRefusedWithAnError) {
  for (const auto& folder : std::filesystem::directory_iterator(GRADWIRE_CORPUS)) {
    const FuzzTarget& target = FuzzTargets().at(folder.path().filename());
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      EXPECT_NO_THROW(target.Run(Contents(file))) << file;
    }
  }
}

// The findings from here on are too large for the corpus, or need a long job.

TEST(Fuzz, AnEventThatNestsVeryDeeplyIsPassedOver) {
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
  const auto file = Scratch().Write("deep", R"({"a":)" + deep + R"(,"b":1,"c":1})");
  EXPECT_TRUE(ReadEventLog(file).latest.empty());
}

TEST(Fuzz, AGradientThatClaimsVeryOldWeightsTakesLittleMemory) {
  JobState state(TinyJob(0), {});
  state.OnGradient({.staleness = 1'000'000'000'000});
  EXPECT_EQ(state.TotalsAt(0).staleness_size(), kMostSlotsAhead + 1);
}

}  // namespace
}  // namespace gradwire
