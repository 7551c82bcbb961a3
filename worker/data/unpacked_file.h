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

// A data file's content from start to end, unpacked on the way if it is gzip, whatever its name.
// Every failure is an InputError. For one thread.
class UnpackedFile {
 public:
  explicit UnpackedFile(const std::filesystem::path& path);
  ~UnpackedFile();

  // For messages: "data file 'a.gz'".
  const std::string& name() const { return file_.name(); }
  // The content is no longer than this.
  uint64_t size_bound() const;

  // Returns how much of `bytes` it filled: all, unless the content ends. Gzip's checksum is sure
  // to have been compared only once a call has come up short.
  size_t Read(std::span<std::byte> bytes);

  // The error for this file when it `problem`, as in "is cut short".
  Error Damaged(std::string_view problem) const;

 private:
  struct Gzip;

  size_t ReadStored(std::span<std::byte> bytes);
  size_t Inflate(std::span<std::byte> bytes);

  InputFile file_;
  uint64_t position_ = 0;       // in the file as stored
  std::unique_ptr<Gzip> gzip_;  // null if the file is not packed
};

}  // namespace gradwire
