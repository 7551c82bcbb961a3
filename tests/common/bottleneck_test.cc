#include "common/telemetry/bottleneck.h"

#include <gmock/gmock.h>

namespace gradwire {
namespace {

// Each worker's seconds are {data, compute, network, barrier, server}.
std::string VerdictOn(const std::vector<SecondsByActivity>& workers, bool async = false,
                      double server_load = 0.3) {
  std::vector<ProcessRecord> processes = {{{wire::PS}}};
  processes[0].usage.set_busiest_thread(server_load);
  for (const auto& [data, compute, network, barrier, server] : workers) {
    wire::TimeSplit& time = *processes.emplace_back().usage.mutable_time();
    time.set_data(data);
    time.set_compute(compute);
    time.set_network(network);
    time.set_barrier(barrier);
    time.set_server(server);
  }
  return FindBottleneck(processes, async, 10, 100).value_or(Bottleneck{"none"}).activity;
}

TEST(Bottleneck, WaitingAtTheBarrierIsPutDownToWhatHoldsUpTheSlowestWorker) {
  EXPECT_EQ(VerdictOn({{0, 1, 0, 9, 0}, {0, 1, 0, 9, 0}, {0, 1, 9, 0, 0}}), "network");
  EXPECT_EQ(VerdictOn({{0, 1, 0, 9, 0}, {0, 1, 0, 9, 0}, {9, 1, 0, 0, 0}}), "data");
  // Over both workers, compute is the largest share.
  EXPECT_EQ(VerdictOn({{0, 2.5, 0, 7.5, 0}, {0, 10, 0, 0, 0}}), "barrier");
  EXPECT_EQ(VerdictOn({{0, 8, 1, 1, 0}, {0, 9, 1, 0, 0}}), "compute");
}

TEST(Bottleneck, AStragglerHoldsUpNobodyInAsyncMode) {
  EXPECT_EQ(VerdictOn({{0, 8, 2, 0, 0}, {0, 10, 0, 0, 0}}, true), "compute");
}

TEST(Bottleneck, TimeOnTheWayToASaturatedServerIsTheServers) {
  EXPECT_EQ(VerdictOn({{0, 3, 6, 0, 1}}, true, 0.3), "network");
  EXPECT_EQ(VerdictOn({{0, 3, 6, 0, 1}}, true, 0.95), "server");
}

TEST(Bottleneck, ThereIsNoneBeforeAnyWork) { EXPECT_EQ(VerdictOn({{0, 0, 0, 1, 0}}), "none"); }

TEST(Bottleneck, AJobIsJudgedOnlyIfItIsLongEnoughAndOnOneHostNeedsNoFasterLink) {
  const auto advice = [](double measured, double seconds, int64_t steps, const char* host) {
    std::vector<ProcessRecord> processes = {{{wire::PS, 0, "a"}}, {{wire::WORKER, 0, host}}};
    processes[1].usage.mutable_time()->set_compute(0.1 * measured);
    processes[1].usage.mutable_time()->set_network(0.9 * measured);
    return FindBottleneck(processes, false, seconds, steps).value_or(Bottleneck()).advice;
  };
  EXPECT_EQ(advice(0.002, 0.002, 10, "b"), "");
  EXPECT_EQ(advice(0.05, 0.05, 500, "b"), "");
  EXPECT_EQ(advice(0.3, 0.3, 10, "b"), "");
  EXPECT_EQ(advice(0.002, 1000, 5000, "b"), "") << "a long job that was resumed for a moment";
  EXPECT_THAT(advice(5, 5, 3, "b"), testing::HasSubstr("a faster link"));
  EXPECT_THAT(advice(5, 5, 3, "a"), testing::HasSubstr("--mode single"));
}

}  // namespace
}  // namespace gradwire
