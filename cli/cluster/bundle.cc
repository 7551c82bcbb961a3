#include "cli/cluster/bundle.h"

#include <link.h>
#include <sys/auxv.h>

#include <vector>

#include "cli/agent/child_process.h"
#include "cli/agent/file_cache.h"

namespace gradwire {
namespace {

Bundle WithChecksum(Bundle bundle) {
  std::vector<std::filesystem::path> paths;
  paths.reserve(bundle.files.size());
  for (const auto& [name, path] : bundle.files) paths.push_back(path);
  bundle.checksum = DescribeFiles(paths).checksum();
  return bundle;
}

// `gradwire` links everything that the ps and the worker do.
Bundle FindLoadedLibraries() {
  Bundle bundle;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* found) {
        const std::filesystem::path path = object->dlpi_name;
        if (!path.has_parent_path()) return 0;  // this program, or the kernel's
        const bool loader = object->dlpi_addr == getauxval(AT_BASE);
        static_cast<Bundle*>(found)->files[loader ? "ld.so" : path.filename()] = path;
        return 0;
      },
      &bundle);
  return bundle;
}

}  // namespace

const Bundle& LibraryBundle() {
  static const Bundle bundle = WithChecksum(FindLoadedLibraries());
  return bundle;
}

const Bundle& ProgramBundle() {
  static const Bundle bundle = [] {
    Bundle programs;
    for (const char* name : {"gradwire", "gradwire-ps", "gradwire-worker"}) {
      programs.files[name] = ProgramFolder() / name;
    }
    return WithChecksum(programs);
  }();
  return bundle;
}

}  // namespace gradwire
