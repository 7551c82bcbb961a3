#include "common/telemetry/event_log.h"

#include <cerrno>
#include <utility>

#include "common/files/run_directory.h"
#include "common/telemetry/json.h"

namespace gradwire {

EventLog::EventLog(std::filesystem::path path) : path_(std::move(path)), file_(path_) {}

void EventLog::Append(const JobEvent& event, const Diagnosis* diagnosis) {
  Json json = {{"epoch", event.epoch},
               {"time", event.train_seconds},
               {"step", event.step},
               {"kind", event.kind},
               {"text", event.text}};
  if (diagnosis != nullptr) json["diagnosis"] = *diagnosis;
  if (!(file_ << JsonText(json) << std::endl)) throw RunFileError(path_, errno);
}

}  // namespace gradwire
