#include "cli/agent/run_mirror.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <utility>
#include <vector>

#include "common/base/file_descriptor.h"
#include "common/base/text.h"
#include "common/files/run_directory.h"

namespace gradwire {

MirrorSource::~MirrorSource() {
  std::error_code ignored;
  if (all_received_ || !exists(RunDirectory(folder_).model(), ignored))
    remove_all(folder_, ignored);
}

void MirrorSource::Prepare() const {
  std::error_code ignored;
  create_directories(folder_, ignored);
  if (std::ofstream(folder_ / ".room") << std::string(64 << 10, ' ') << std::flush) return;
  throw JobError("cannot write to {} ({}); free some space, or set GRADWIRE_CACHE there",
                 folder_.parent_path().string(), ErrnoText(errno));
}

void MirrorSource::SendChanges(const std::function<void(agent::FilePart)>& send) {
  const std::filesystem::path summary = RunDirectory(folder_).summary();
  std::error_code error;
  const bool ended = exists(summary, error);
  std::vector<std::string> names;
  for (std::filesystem::recursive_directory_iterator file(folder_, error), end; file != end;
       file.increment(error)) {
    const bool in_the_making = file->path().filename().string().starts_with('.');
    if (file->is_regular_file(error) && !in_the_making && file->path() != summary) {
      names.push_back(file->path().lexically_relative(folder_));
    }
  }
  if (ended) names.push_back(summary.filename());
  for (const std::string& name : names) SendChangesOf(name, send);
}

void MirrorSource::SendChangesOf(const std::string& name,
                                 const std::function<void(agent::FilePart)>& send) {
  constexpr uint64_t kPartBytes = 128 << 10;
  const FileDescriptor file(open((folder_ / name).c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return;
  Sent& sent = sent_[name];
  if (sent.inode != status.st_ino) sent = {status.st_ino, 0};
  for (const auto size = static_cast<uint64_t>(status.st_size); sent.bytes < size;) {
    agent::FilePart part;
    std::string& data = *part.mutable_data();
    data.resize(std::min(kPartBytes, size - sent.bytes));
    if (pread(file.get(), data.data(), data.size(), sent.bytes) != std::ssize(data)) return;
    part.set_name(name);
    part.set_offset(sent.bytes);
    sent.bytes += data.size();
    part.set_file_size(size);
    send(std::move(part));
  }
}

void MirrorTarget::DropPartialFiles() {
  std::error_code ignored;
  for (const auto& file : std::exchange(partial_, {})) remove(file, ignored);
}

void MirrorTarget::Write(const agent::FilePart& part) {
  if (std::exchange(broken_, true)) return;
  const std::filesystem::path name(part.name());
  if (name.empty() || name.is_absolute() ||
      std::find(name.begin(), name.end(), "..") != name.end()) {
    throw JobError("a host sent '{}', which is no file of a run", Printable(part.name()));
  }
  if (!claimed_) RunDirectory::Claim(run_dir_, "");
  claimed_ = true;

  const std::filesystem::path path = run_dir_ / name;
  const std::filesystem::path partial =
      path.parent_path() / (".partial-" + name.filename().string());
  if (part.offset() == 0) {
    create_directories(path.parent_path());
    partial_.insert(partial);
  }
  std::ofstream file(partial_.contains(partial) ? partial : path,
                     part.offset() == 0 ? std::ios::trunc : std::ios::app);
  if (!(file << part.data() << std::flush)) throw RunFileError(path, errno);
  const bool caught_up = part.offset() + part.data().size() == part.file_size();
  if (caught_up && partial_.erase(partial) > 0) rename(partial, path);
  broken_ = false;
}

}  // namespace gradwire
