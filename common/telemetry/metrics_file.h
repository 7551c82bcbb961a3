#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "common/job/evaluation.h"
#include "common/telemetry/summary.h"

namespace gradwire {

// metrics.csv. Throws an Error if it cannot write.
class MetricsFile {
 public:
  struct Row {
    int64_t step = 0;
    double seconds = 0;
    int64_t examples = 0;
    double train_loss = 0;
    Evaluation scores;
    double learning_rate = 0;
    double examples_per_sec = 0;
    double cross_entropy = 0;
  };

  // Keeps the file's whole rows up to `step`, if there is one, and appends after them. The last
  // three columns are there only if the job has a use for them.
  MetricsFile(std::filesystem::path path, int64_t step, const JobConfig& job = {});

  void Append(const Row& row);

  // Fills in what the file's rows tell of the run.
  static void Summarize(const std::filesystem::path& path, Summary& summary);

 private:
  std::filesystem::path path_;
  bool wide_;
  std::ofstream file_;
};

}  // namespace gradwire
