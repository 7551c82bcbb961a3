#include "common/files/append_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "common/base/file_descriptor.h"
#include "common/files/room_for_weights.h"
#include "common/files/run_directory.h"
#include "common/files/whole_file.h"

namespace gradwire {
namespace {

off_t EndOfLastLine(const std::filesystem::path& path, off_t size) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  for (char last = 0; size > 0 && pread(file.get(), &last, 1, size - 1) == 1 && last != '\n';)
    --size;
  return size;
}

}  // namespace

void AppendFile::Add(std::string_view record) {
  constexpr size_t kMostRefusedBytes = 1 << 20;
  if (!refused_ || unwritten_.size() < kMostRefusedBytes) unwritten_ += record;
}

void AppendFile::Flush() {
  if (opened_ && unwritten_.empty()) return;
  std::error_code ignored;  // a failure here makes the write fail, which is reported
  if (!opened_ || refused_) create_directories(path_.parent_path(), ignored);
  refused_ = true;
  if (!essential_) RequireRoomForRecord(path_, unwritten_.size());
  const FileDescriptor file(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file.is_open()) throw RunFileError(path_, errno);
  off_t size = lseek(file.get(), 0, SEEK_END);
  if (!std::exchange(opened_, true) && size > 0) {
    size = EndOfLastLine(path_, size);
    resize_file(path_, size, ignored);
  }
  if (!WriteAll(file.get(), (size > 0 ? "" : header_) + unwritten_)) {
    const int number = errno;
    if (size >= 0) resize_file(path_, size, ignored);
    throw RunFileError(path_, number);
  }
  unwritten_.clear();
  refused_ = false;
}

}  // namespace gradwire
