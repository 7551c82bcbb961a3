#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "common/base/file_descriptor.h"

namespace gradwire {

// A regular file that the user named, open for reading. Pipes and devices are refused, since
// reading one may never end. Every failure is an InputError. Any threads may share one.
class InputFile {
 public:
  // `what` names the file in errors, such as "config file".
  InputFile(const std::filesystem::path& path, std::string_view what);

  // For messages: "config file 'a.pbtxt'".
  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }

  // Fills all of `bytes`.
  void ReadAt(uint64_t offset, std::span<std::byte> bytes) const;

 private:
  std::string name_;
  FileDescriptor file_;
  uint64_t size_ = 0;
};

}  // namespace gradwire
