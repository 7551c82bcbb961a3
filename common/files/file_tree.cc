#include "common/files/file_tree.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "common/base/error.h"
#include "common/base/stop.h"
#include "common/base/text.h"

namespace gradwire {
namespace {

std::vector<std::string> SortedVisibleNames(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (!name.starts_with('.')) names.push_back(std::move(name));
  }
  if (error) {
    throw InputError("cannot read the folder '{}': {}; check its permissions",
                     Printable(folder.string()), ErrnoText(error.value()));
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

void WalkFileTree(const std::filesystem::path& top,
                  const std::function<void(const std::filesystem::path&, bool)>& visit) {
  std::vector<std::pair<dev_t, ino_t>> above;
  const std::function<void(const std::filesystem::path&)> walk = [&](const auto& path) {
    ThrowIfStopped();
    struct stat status {};
    const bool readable = stat(path.c_str(), &status) == 0 && access(path.c_str(), R_OK) == 0;
    if (!readable || !S_ISDIR(status.st_mode)) {
      // `top` is visited even if it is unreadable, so that the caller reports the error as it opens
      // it.
      if (above.empty() || (readable && S_ISREG(status.st_mode))) visit(path, false);
      return;
    }
    const std::pair identity(status.st_dev, status.st_ino);
    if (std::ranges::count(above, identity) > 0) return;
    visit(path, true);
    above.push_back(identity);
    for (const std::string& name : SortedVisibleNames(path)) walk(path / name);
    above.pop_back();
  };
  walk(top);
}

}  // namespace gradwire
