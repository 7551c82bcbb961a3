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
  return FindBottleneck(processes, async, 10).value_or(Bottleneck{"none"}).activity;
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

}  // namespace
}  // namespace gradwire
