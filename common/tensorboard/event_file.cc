#include "common/tensorboard/event_file.h"

#include <fmt/core.h>

#include "common/base/clock.h"
#include "common/files/tfrecord.h"

namespace gradwire {

// TensorBoard reads a folder's files in the order of their names.
EventFile::EventFile(const std::filesystem::path& folder)
    : file_(folder / fmt::format("events.out.tfevents.{:.6f}.gradwire", EpochSeconds())) {
  tensorboard::Event event;
  event.set_epoch(EpochSeconds());
  event.set_file_version("brain.Event:2");
  Add(event);
}

void EventFile::Add(const tensorboard::Event& event) {
  file_.Add(FramedRecord(event.SerializeAsString()));
}

}  // namespace gradwire
