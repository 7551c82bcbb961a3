// events.jsonl and metrics.csv, as the launcher reads them for a killed run and then a resume does.
#include "common/config/job_config.h"
#include "common/telemetry/training_tracker.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/tiny_job.h"

namespace gradwire {
namespace {

void ResumeWith(std::string_view events, std::string_view metrics) {
  static const wire::JobSpec job = TinyJob(0);
  ProcessOptions options = FreshRunOptions();
  options.resume = true;
  Scratch().Write("run/config.pbtxt", JobFileText(job.config()));
  Scratch().Write("run/events.jsonl", events);
  Scratch().Write("run/metrics.csv", metrics);
  SummarizeAbandonedRun(options.run_dir, JobError("killed"));

  checkpoint::Manifest start;
  start.set_step(2);
  start.mutable_totals()->set_row_step(2);
  TrainingTracker(options, "ps 0", job, start).Finish(std::nullopt);
}

void ReadEvents(std::string_view input) { ResumeWith(input, ""); }

Seeds EventsSeeds() {
  return {R"({"epoch":1.5e9,"time":0.0,"step":0,"kind":"start","text":"training began"})"
          "\n"
          R"({"epoch":1.6e9,"time":1,"step":1,"kind":"diagnosis","text":"\u00e9",)"
          R"("diagnosis":{"kind":"nan","step":1,"evidence":"a","advice":"b"}})"
          "\n{\"epoch\":"};
}

void ReadMetrics(std::string_view input) { ResumeWith("", input); }

Seeds MetricsSeeds() {
  return {"step,time,examples\n1,0.5,2,0.7,,,0.1,4.0\n2,1.0,4,6e-1,0.6,0.5,0.1,4.0\n3,1."};
}

const bool kEventsAdded = AddFuzzTarget("events", {ReadEvents, EventsSeeds});
const bool kMetricsAdded = AddFuzzTarget("metrics", {ReadMetrics, MetricsSeeds});

}  // namespace
}  // namespace gradwire
