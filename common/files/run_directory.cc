#include "common/files/run_directory.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <random>
#include <string>

#include <fmt/chrono.h>

#include "common/base/error.h"
#include "common/base/file_descriptor.h"

namespace gradwire {
namespace {

Error AlreadyHoldsRun(const std::filesystem::path& path) {
  return InputError("{} already holds a run; choose another --run_dir or remove that one",
                    path.string());
}

}  // namespace

std::filesystem::path RunDirectory::NewPath() {
  return fmt::format("runs/{:%Y%m%d-%H%M%S}-{:06x}", fmt::localtime(std::time(nullptr)),
                     std::random_device()() & 0xffffff);
}

void RunDirectory::RequireUnused(const std::filesystem::path& path) {
  const RunDirectory run(path);
  for (const auto& file : {run.config(), run.metrics(), run.model(), run.summary()}) {
    std::error_code unreadable;
    if (exists(symlink_status(file, unreadable))) throw AlreadyHoldsRun(path);
  }
}

RunDirectory RunDirectory::Claim(const std::filesystem::path& path) {
  RequireUnused(path);
  RunDirectory run(path);
  std::error_code error;
  create_directories(path, error);
  if (!error) {
    const FileDescriptor claim(
        open(run.config().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (claim.is_open()) return run;
    if (errno == EEXIST) throw AlreadyHoldsRun(path);
  }
  throw InputError("cannot write to {} ({}); choose another --run_dir", path.string(),
                   ErrnoText(error ? error.value() : errno));
}

std::filesystem::path RunDirectory::LogOf(const std::filesystem::path& path,
                                          std::string_view process) {
  std::string name(process);
  std::replace(name.begin(), name.end(), ' ', '-');
  std::error_code ignored;  // a run goes on without its log
  create_directories(path / "logs", ignored);
  return path / "logs" / (name + ".log");
}

}  // namespace gradwire
