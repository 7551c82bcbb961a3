#include "common/files/cache_folder.h"

#include <cstdlib>

namespace gradwire {

std::filesystem::path CacheFolder() {
  const auto folder_in = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  if (auto own = folder_in("GRADWIRE_CACHE"); !own.empty()) return own;
  if (const auto all = folder_in("XDG_CACHE_HOME"); !all.empty()) return all / "gradwire";
  const std::filesystem::path home = folder_in("HOME");
  return home.empty() ? home : home / ".cache" / "gradwire";
}

std::filesystem::path DataCacheFolder() {
  const std::filesystem::path cache = CacheFolder();
  return cache.empty() ? cache : cache / "data";
}

}  // namespace gradwire
