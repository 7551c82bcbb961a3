#include "common/files/room_for_weights.h"

#include <sys/stat.h>

#include <atomic>
#include <optional>

#include "common/base/error.h"

namespace gradwire {
namespace {

std::atomic<dev_t> disk_of_weights = 0;
std::atomic<uint64_t> bytes_kept_free = 0;

std::optional<dev_t> DiskOf(const std::filesystem::path& folder) {
  struct stat status {};
  return stat(folder.c_str(), &status) == 0 ? std::optional(status.st_dev) : std::nullopt;
}

}  // namespace

void KeepRoomOn(const std::filesystem::path& folder, uint64_t bytes) {
  disk_of_weights = DiskOf(folder).value_or(0);
  bytes_kept_free = bytes;
}

void RequireRoomForRecord(const std::filesystem::path& file, uint64_t bytes) {
  if (bytes_kept_free == 0 || DiskOf(file.parent_path()) != disk_of_weights.load()) return;
  std::error_code unknown;
  const std::filesystem::space_info disk = space(file.parent_path(), unknown);
  if (unknown || disk.capacity == 0 || disk.available >= bytes_kept_free + bytes) return;
  throw JobError(
      "cannot write {} (the space that is left is kept for the weights); free some space",
      file.string());
}

}  // namespace gradwire
