#pragma once

#include <filesystem>
#include <functional>

namespace gradwire {

// Visits `top` and, if it is a folder, the folders and regular files below it, in the order of
// their names and a folder before its content. It follows links, but not round in circles. It
// leaves out what is hidden, and what this user may not read. Throws an InputError.
void WalkFileTree(const std::filesystem::path& top,
                  const std::function<void(const std::filesystem::path&, bool is_folder)>& visit);

}  // namespace gradwire
