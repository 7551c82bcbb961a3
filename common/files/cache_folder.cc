#include "common/files/cache_folder.h"

#include "common/base/host.h"

namespace gradwire {

std::filesystem::path CacheFolder() {
  if (std::filesystem::path own = GetEnv("GRADWIRE_CACHE"); !own.empty()) return own;
  if (const std::filesystem::path all = GetEnv("XDG_CACHE_HOME"); !all.empty())
    return all / "gradwire";
  const std::filesystem::path home = GetEnv("HOME");
  return home.empty() ? home : home / ".cache" / "gradwire";
}

std::filesystem::path DataCacheFolder() {
  const std::filesystem::path cache = CacheFolder();
  return cache.empty() ? cache : cache / "data";
}

}  // namespace gradwire
