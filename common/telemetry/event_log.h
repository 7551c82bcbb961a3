#pragma once

#include <filesystem>
#include <fstream>
#include <string>

#include "common/telemetry/diagnoses.h"

namespace gradwire {

// Something that happened to a job.
struct JobEvent {
  std::string kind;  // "start"
  std::string text;
  int64_t step = 0;
  double train_seconds = 0;
  double epoch = 0;
};

// events.jsonl: a JSON object a line, written at once so that even a killed run has them.
class EventLog {
 public:
  explicit EventLog(std::filesystem::path path);

  // Throws an Error if it cannot write.
  void Append(const JobEvent& event, const Diagnosis* diagnosis = nullptr);

 private:
  const std::filesystem::path path_;
  std::ofstream file_;
};

}  // namespace gradwire
