#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "common/telemetry/diagnoses.h"

namespace gradwire {

// Something that happened to a job.
struct JobEvent {
  std::string kind;  // docs/reference/formats.md lists them
  std::string text;
  int64_t step = 0;
  double train_seconds = 0;
  double epoch = 0;
  std::optional<Diagnosis> diagnosis;
};

// A run's events, through every resume.
struct JobHistory {
  static constexpr size_t kMostKept = 10'000;

  std::deque<JobEvent> latest;
  std::map<std::string, int64_t> counts;  // of all, by kind
  std::optional<double> started_at;       // the first start's epoch

  void Add(const JobEvent& event);
  int64_t Count(const std::string& kind) const;
};

// Of the event "end", for a job that has neither failed nor been stopped.
inline constexpr const char* kCompletedEventText = "the job completed";

// Reads events.jsonl, a JSON object a line. Passes over lines that are no events.
JobHistory ReadEventLog(const std::filesystem::path& path);

}  // namespace gradwire
