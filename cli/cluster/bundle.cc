#include "cli/cluster/bundle.h"

#include <link.h>
#include <sys/auxv.h>

#include <vector>

#include "cli/agent/child_process.h"
#include "cli/agent/file_cache.h"
#include "models/kernels/gpu/open_device.h"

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
        if (!path.has_parent_path()) return 0;  // this program itself, or the vDSO
        const bool loader = object->dlpi_addr == getauxval(AT_BASE);
        static_cast<Bundle*>(found)->files[loader ? "ld.so" : path.filename()] = path;
        return 0;
      },
      &bundle);
  return bundle;
}

// GPU drivers still link these parts of glibc, and another version's do not work with our libc.
Bundle WithRestOfGlibc(Bundle bundle) {
  const auto libc = bundle.files.find("libc.so.6");
  if (libc == bundle.files.end()) return bundle;
  for (const char* name : {"libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"}) {
    const std::filesystem::path path = libc->second.parent_path() / name;
    if (std::error_code unreadable; exists(path, unreadable)) bundle.files.emplace(name, path);
  }
  return bundle;
}

}  // namespace

const Bundle& LibraryBundle() {
  static const Bundle bundle = WithChecksum(WithRestOfGlibc(FindLoadedLibraries()));
  return bundle;
}

const Bundle& ProgramBundle() {
  static const Bundle bundle = [] {
    Bundle programs;
    for (const char* name : {"gradwire", "gradwire-ps", "gradwire-worker"}) {
      programs.files[name] = ProgramFolder() / name;
    }
    for (const auto& plugin : gpu::PluginFiles()) programs.files[plugin.filename()] = plugin;
    return WithChecksum(programs);
  }();
  return bundle;
}

}  // namespace gradwire
