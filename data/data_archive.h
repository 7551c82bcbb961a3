// tar and zip archives, which are unpacked into the cache once.
#pragma once

#include <cstdint>
#include <filesystem>

#include "data/core/data_limits.h"

namespace gradwire {

struct ArchiveLimits {
  uint64_t bytes = kMaxUnpackedBytes;
  int64_t entries = 5'000'000;
};

// Whether the content is a zip or a tar, compressed or not. Office documents do not count as zips.
bool IsDataArchive(const std::filesystem::path& path);

// Returns the archive's top folder, or its only file. Its place in `cache` follows from its
// content, and any number of processes may ask at once. Nothing is written outside that place: an
// archive with a path that leaves it, or with a symbolic link, is refused. Only this user can read
// the copy. Throws an Error.
std::filesystem::path UnpackIntoCache(const std::filesystem::path& path,
                                      const std::filesystem::path& cache,
                                      const ArchiveLimits& limits = {});

}  // namespace gradwire
