#include "ps/rules/membership.h"

#include "common/wire/conversions.h"
#include "tests/support/errors.h"

namespace gradwire {
namespace {

Message HelloFrom(const std::string& route, int rank, const char* host = "node0", int cores = 1) {
  Message message{.route = route};
  message.header.set_protocol(kProtocolVersion);
  wire::Hello& hello = *message.header.mutable_hello();
  hello.set_version(GRADWIRE_VERSION);
  hello.set_shards(1);
  hello.set_rank(rank);
  hello.set_host(host);
  hello.set_core_set(host);
  hello.set_cores(cores);
  hello.set_core_quota(cores);
  return message;
}

TEST(Roster, AWorkerWithoutARankMakesWayForOneThatAsksForIt) {
  Roster roster(1, 2);
  roster.Admit(HelloFrom("any", -1));
  roster.Admit(HelloFrom("first", 0));
  EXPECT_EQ(roster.ByControl("first")->rank, 0);
  EXPECT_EQ(roster.ByControl("any")->rank, 1);
}

TEST(Roster, RefusesARankThatIsTakenOrOutOfRangeAndAWorkerTooMany) {
  Roster roster(1, 1);
  roster.Admit(HelloFrom("a", 0));
  EXPECT_THAT([&] { roster.Admit(HelloFrom("b", 0)); }, FailsWith(2, "already has worker 0"));
  EXPECT_THAT([&] { roster.Admit(HelloFrom("b", 1)); }, FailsWith(2, "no worker 1"));
  EXPECT_THAT([&] { roster.Admit(HelloFrom("b", -1)); }, FailsWith(2, "its 1 worker"));
  EXPECT_EQ(roster.ByControl("b"), nullptr);
}

TEST(Roster, ThreadsAreTheShareOfTheMostCrowdedHost) {
  Roster roster(1, 3);
  roster.Admit(HelloFrom("a", 0, "big", 20));
  roster.Admit(HelloFrom("b", 1, "big", 20));
  roster.Admit(HelloFrom("c", 2, "small", 16));
  EXPECT_EQ(roster.FairThreads(), 10);
}

TEST(Roster, WorkersOnAHostTakeItsDevicesInTurnAndAReplacementTheFreedOne) {
  Roster roster(1, 5);
  const auto turn = [&](int rank, const char* host, const char* kind) {
    Roster::Member& worker = roster.Admit(HelloFrom(std::to_string(rank), rank, host));
    worker.state = Roster::State::kWelcomed;
    roster.AssignDevice(worker, kind);
    return worker.device_turn;
  };
  EXPECT_EQ(turn(0, "a", "cpu"), 0);
  EXPECT_EQ(turn(1, "a", "cuda"), 0);
  EXPECT_EQ(turn(2, "b", "cuda"), 0);
  EXPECT_EQ(turn(3, "a", "cuda"), 1);
  roster.workers()[1].state = Roster::State::kAbsent;
  EXPECT_EQ(turn(4, "a", "cuda"), 0);
  EXPECT_EQ(turn(1, "a", "cuda"), 2);
}

}  // namespace
}  // namespace gradwire
