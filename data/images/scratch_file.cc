#include "data/images/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "common/base/error.h"
#include "common/files/cache_folder.h"

namespace gradwire {
namespace {

FileDescriptor OpenNamelessFile() {
  std::error_code error;
  // The temporary folder comes second because it may lie in memory.
  for (const std::filesystem::path& folder :
       {DataCacheFolder(), std::filesystem::temp_directory_path(error)}) {
    if (folder.empty()) continue;
    std::filesystem::create_directories(folder, error);
    std::string name = folder / ".scratch-XXXXXX";
    FileDescriptor file(mkostemp(name.data(), O_CLOEXEC));
    if (file.is_open() && unlink(name.c_str()) == 0) return file;
  }
  return {};
}

}  // namespace

std::optional<uint64_t> ScratchFile::Append(std::string_view bytes) {
  if (failed_) return std::nullopt;
  if (!file_.is_open()) file_ = OpenNamelessFile();
  failed_ = pwrite(file_.get(), bytes.data(), bytes.size(), size_) != std::ssize(bytes);
  if (failed_) return std::nullopt;
  return std::exchange(size_, size_ + bytes.size());
}

std::string ScratchFile::Read(uint64_t offset, size_t count) const {
  std::string bytes(count, '\0');
  for (size_t done = 0; done < count;) {
    const ssize_t got = pread(file_.get(), &bytes[done], count - done, offset + done);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) {
      throw JobError("cannot read images back from the cache: {}; check its disk",
                     ErrnoText(got < 0 ? errno : EIO));
    }
    done += got;
  }
  return bytes;
}

}  // namespace gradwire
