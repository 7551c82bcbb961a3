#pragma once

#include <sys/stat.h>

#include <filesystem>

namespace gradwire {

// Makes a folder in gradwire's cache that only this user may enter. Its parent, which may hold
// older folders, is restricted too. A failure is left for the first write there to report.
inline void MakePrivateFolder(const std::filesystem::path& folder) {
  std::error_code ignored;
  create_directories(folder.parent_path(), ignored);
  chmod(folder.parent_path().c_str(), S_IRWXU);
  mkdir(folder.c_str(), S_IRWXU);
}

}  // namespace gradwire
