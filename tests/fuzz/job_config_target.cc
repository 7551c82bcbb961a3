// A job's config file, as --config and --resume read it.
#include "common/checkpoint/resume.h"
#include "common/config/job_config.h"
#include "tests/fuzz/scramble.h"
#include "tests/fuzz/target.h"

namespace gradwire {
namespace {

void ReadJobConfig(std::string_view input) {
  const auto file = Scratch().Write("earlier/config.pbtxt", input);
  JobConfig asked;
  asked.set_workers(3);
  CheckJob(ReadJobFile(file));
  CheckJob(ResumedJob(asked, file.parent_path()));
}

Seeds JobConfigSeeds() {
  return {
      "model: \"logreg\"  # a comment\nmode: 'ssp' staleness: 2 epochs: 3 lr: 1e-2\n",
      "workers: 3 min_workers: 1 max_workers: 4 slow_worker: \"1:2.5\" steps: 0x10 trace: true"};
}

void MutateJobConfig(std::string& input, std::mt19937_64& random) {
  JobConfig job;
  if (!google::protobuf::TextFormat::ParseFromString(input, &job)) return;
  Scramble(job, random);
  input = JobFileText(job);
}

const bool kJobConfigAdded =
    AddFuzzTarget("job_config", {ReadJobConfig, JobConfigSeeds, MutateJobConfig});

}  // namespace
}  // namespace gradwire
