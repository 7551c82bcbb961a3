#include "common/telemetry/job_monitor.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "common/base/clock.h"
#include "common/telemetry/recorder.h"
#include "tests/support/temp_folder.h"

namespace gradwire {
namespace {

TEST(JobMonitor, PutsAProcessWhoseClockIsAnHourOffOnTheJobsClock) {
  JobMonitor monitor;
  const double origin = Now() - 1000;
  // The heartbeat took 50 s each way, and was held for 100 s.
  wire::Sample sample;
  sample.mutable_echo()->set_sent(origin + 800);
  sample.mutable_echo()->set_received(origin + 850 + 3600);
  sample.set_clock(origin + 950 + 3600);
  wire::Spans& spans = *sample.mutable_spans();
  spans.add_activity(wire::COMPUTE);
  spans.add_lane(0);
  spans.add_start(origin + 500 + 3600);
  spans.add_end(origin + 501 + 3600);
  monitor.OnSample({wire::WORKER, 0, "node1"}, sample);
  const std::string trace = monitor.TraceText({.started_at = monitor.Epoch() - 1000});

  const auto span = nlohmann::json::parse(trace)["traceEvents"][1];
  EXPECT_NEAR(span["ts"].get<double>(), 500e6, 10e6);
}

TEST(Recorder, AHostsNameCanNeitherLeaveTheFolderNorBreakACsv) {
  const TempFolder folder;
  Recorder recorder({.run_dir = folder.path()}, {}, [] { return Recorder::Position(); });
  wire::Sample sample;
  sample.mutable_host();
  for (const double clock : {1, 3}) {
    sample.set_clock(clock);
    sample.mutable_usage()->set_cpu_seconds(clock / 2);
    recorder.OnSample({wire::PS, 1, "=../a,\"b"}, sample);
  }
  recorder.Finish(std::nullopt, /*with_trace=*/false, [](Summary&) {});
  EXPECT_TRUE(exists(folder / "resources/_.._a__b.csv"));
  EXPECT_THAT(Contents(folder / "processes.csv"),
              testing::EndsWith(",ps,1,_.._a__b,50.0,0.0,0,0\n"));
}

}  // namespace
}  // namespace gradwire
