#pragma once

#include <filesystem>
#include <fstream>
#include <string>

#include "common/tensorboard/event.pb.h"

namespace gradwire {

// A new event file in `folder`. One thread uses it. Throws an Error if it cannot write.
class EventFile {
 public:
  explicit EventFile(const std::filesystem::path& folder);

  // Stamps the event with the time. Readers see it after the next Flush().
  void Write(tensorboard::Event& event);
  void Flush();

 private:
  const std::filesystem::path path_;
  std::ofstream file_;
};

}  // namespace gradwire
