#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <utility>

namespace gradwire {

// Owns a file descriptor, or none if it is negative.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int descriptor) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileDescriptor() {
    if (is_open()) close(descriptor_);
  }

  FileDescriptor Duplicate() const { return FileDescriptor(fcntl(get(), F_DUPFD_CLOEXEC, 0)); }
  int get() const { return descriptor_; }
  bool is_open() const { return descriptor_ >= 0; }
  // Hands the descriptor over to whoever will close it.
  int Release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_ = -1;
};

}  // namespace gradwire
