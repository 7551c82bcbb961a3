#pragma once

#include <sys/stat.h>

#include <filesystem>

namespace gradwire {

// Makes a folder of gradwire's cache that only this user may enter, and closes the folder above it
// likewise, which may hold older ones. A failure shows in the first write there.
inline void MakePrivateFolder(const std::filesystem::path& folder) {
  std::error_code ignored;
  create_directories(folder.parent_path(), ignored);
  chmod(folder.parent_path().c_str(), S_IRWXU);
  mkdir(folder.c_str(), S_IRWXU);
}

}  // namespace gradwire
