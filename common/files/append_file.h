#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace gradwire {

// A file that grows by whole records. What the disk refuses is kept for the next Flush(), so a disk
// that is full for a while leaves no gap. It holds no descriptor between calls. One thread uses it.
class AppendFile {
 public:
  // Touches no disk. `header` begins the file if it is new or empty. A file that exists is
  // continued after its last line break, since a kill may have cut its last line short.
  explicit AppendFile(std::filesystem::path path, std::string header = "")
      : path_(std::move(path)), header_(std::move(header)) {}

  // Drops the record if a megabyte has been refused already.
  void Add(std::string_view record);
  // Makes the file and its folder if need be, and writes all that was added or none of it. Throws
  // an Error if it cannot.
  void Flush();
  // Lets the file use the disk space that is kept for the weights. It is for small reports of
  // errors.
  void set_essential() { essential_ = true; }
  std::string TakeUnwritten() { return std::exchange(unwritten_, {}); }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::string header_;
  std::string unwritten_;
  bool essential_ = false;
  bool opened_ = false;
  bool refused_ = false;
};

}  // namespace gradwire
