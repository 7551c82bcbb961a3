#pragma once

#include <filesystem>

namespace gradwire {

// $GRADWIRE_CACHE, or else gradwire/ in $XDG_CACHE_HOME or ~/.cache. Empty if none of them is set.
std::filesystem::path CacheFolder();

// Where downloaded and unpacked data is kept. Empty if CacheFolder() is.
std::filesystem::path DataCacheFolder();

}  // namespace gradwire
