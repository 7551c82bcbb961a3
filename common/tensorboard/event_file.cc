#include "common/tensorboard/event_file.h"

#include <cerrno>

#include "common/base/clock.h"
#include "common/files/run_directory.h"
#include "common/files/tfrecord.h"

namespace gradwire {

// TensorBoard reads a folder's files in the order of their names.
EventFile::EventFile(const std::filesystem::path& folder)
    : path_(folder / fmt::format("events.out.tfevents.{:.6f}.gradwire", EpochSeconds())) {
  std::error_code ignored;  // the first write will tell
  create_directories(folder, ignored);
  file_.open(path_, std::ios::binary);
  tensorboard::Event event;
  event.set_file_version("brain.Event:2");
  Write(event);
}

void EventFile::Write(tensorboard::Event& event) {
  event.set_epoch(EpochSeconds());
  if (!(file_ << FramedRecord(event.SerializeAsString()))) throw RunFileError(path_, errno);
}

void EventFile::Flush() {
  if (!file_.flush()) throw RunFileError(path_, errno);
}

}  // namespace gradwire
