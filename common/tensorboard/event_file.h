#pragma once

#include <filesystem>

#include "common/files/append_file.h"
#include "common/tensorboard/event.pb.h"

namespace gradwire {

// A new event file in `folder`. One thread at a time uses it. Only Flush() touches the disk, and
// throws an Error if it cannot write.
class EventFile {
 public:
  explicit EventFile(const std::filesystem::path& folder);

  void Add(const tensorboard::Event& event);
  void Flush() { file_.Flush(); }

 private:
  AppendFile file_;
};

}  // namespace gradwire
