// The files that the programs read at run time. They are found from the program's own place, in a
// build folder and in an installed copy alike, so no program names the source tree.
#pragma once

#include <filesystem>
#include <string_view>

#include "common/base/host.h"

namespace gradwire {

// A top-level folder of the source that cmake/resources.cmake lists, such as "python". It is absent
// on a host that the launcher copied the programs to.
inline std::filesystem::path ResourceFolder(std::string_view name) {
  return ProgramFolder().parent_path() / "resources" / name;
}

}  // namespace gradwire
