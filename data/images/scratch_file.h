#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/file_descriptor.h"

namespace gradwire {

// A file without a name, in the cache folder or else the temporary one. It takes no memory that the
// system cannot take back, and is gone however the process ends.
class ScratchFile {
 public:
  uint64_t size() const { return size_; }

  // Returns the offset, or nothing if there is no room. No other thread may read meanwhile.
  std::optional<uint64_t> Append(std::string_view bytes);
  // Any threads may call it. Throws a JobError.
  std::string Read(uint64_t offset, size_t count) const;

 private:
  FileDescriptor file_;
  uint64_t size_ = 0;
  bool failed_ = false;
};

}  // namespace gradwire
