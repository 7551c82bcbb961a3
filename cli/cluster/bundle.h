// What another host needs to run this build, whatever its own system has or lacks.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace gradwire {

struct Bundle {
  std::string checksum;
  std::map<std::string, std::filesystem::path> files;  // by their name on the other host
};

// Every library that this process has loaded, glibc too, and the loader as "ld.so". They are apart
// from the programs because a rebuild does not change them.
const Bundle& LibraryBundle();
// The programs and the GPU plug-ins. The plug-ins use each host's own GPU libraries.
const Bundle& ProgramBundle();

}  // namespace gradwire
