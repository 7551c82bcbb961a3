#pragma once

#include <filesystem>

namespace gradwire {

// $GRADWIRE_CACHE, or else gradwire/ in $XDG_CACHE_HOME or ~/.cache. Empty if none of them is set.
std::filesystem::path CacheFolder();

}  // namespace gradwire
