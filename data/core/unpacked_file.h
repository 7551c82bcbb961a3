#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "common/base/error.h"
#include "common/files/input_file.h"

namespace gradwire {

// A data file's content from start to end, unpacked on the way if it is gzip, zlib, xz, bzip2 or
// zstd, whatever its name. Every failure is an InputError. For one thread.
class UnpackedFile {
 public:
  explicit UnpackedFile(const std::filesystem::path& path);
  ~UnpackedFile();

  // For messages: "data file 'a.gz'".
  const std::string& name() const { return file_.name(); }
  bool is_packed() const { return unpacker_ != nullptr; }
  // An upper bound on the unpacked size, which is exact for a file that is not packed.
  uint64_t size_bound() const;

  // Returns how much of `bytes` it filled, which is all of it unless the content ends. A compressed
  // file's checksum is certain to have been checked only after such a short read.
  size_t Read(std::span<std::byte> bytes);
  // Returns the next `count` bytes, or as many as there are. Memory grows only as they arrive.
  std::string ReadUpTo(size_t count);

  Error Damaged(std::string_view problem) const { return file_.Damaged(problem); }

 private:
  class Unpacker;
  class Inflater;
  class ArchiveFilter;

  size_t ReadStored(std::span<std::byte> bytes);

  InputFile file_;
  uint64_t position_ = 0;  // in the file as stored
  std::unique_ptr<Unpacker> unpacker_;
};

}  // namespace gradwire
