#include "cli/agent/run_mirror.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <utility>

#include "cli/agent/file_cache.h"
#include "cli/agent/private_folder.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "common/checkpoint/checkpoint_folder.h"

namespace gradwire {
namespace {

// A worker's rank may move from host to host, so logs are appended to and never replaced.
bool IsLogName(const std::string& name) { return name.starts_with("logs/"); }

// Whether a run can be resumed and used without this file.
bool IsRecordName(const std::string& name) {
  const RunDirectory run("");
  return !IsCheckpointName(name) && name != run.model() && name != run.config() &&
         name != run.data_schema() && name != run.run_id();
}

// Skips hidden files, which are still being written.
std::set<std::string> NamesOfFilesIn(const std::filesystem::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator file(folder, error), end; file != end;
       file.increment(error)) {
    if (file->is_regular_file(error) && !file->path().filename().string().starts_with('.')) {
      names.insert(file->path().lexically_relative(folder));
    }
  }
  return names;
}

}  // namespace

bool IsCheckpointName(const std::string& name) {
  return std::filesystem::path(name).parent_path() == RunDirectory("").checkpoints();
}

void SendRunToResume(const RunDirectory& run, const PartTaker& send) {
  const auto send_file = [&](const std::filesystem::path& path, bool with_contents) {
    if (!exists(path)) return;
    agent::FilePart part;
    part.set_name(path.lexically_relative(run.path()));
    send(part);
    if (!with_contents) return;
    ReadInPieces(path, [&](std::string_view piece) {
      part.set_data(piece.data(), piece.size());
      send(part);
    });
  };
  const CheckpointFolder checkpoints(run);
  int64_t newest = -1;
  if (const auto checkpoint = checkpoints.ReadNewest()) newest = checkpoint->manifest.step();

  for (const auto& path : {run.config(), run.data_schema(), run.run_id(), run.metrics(),
                           run.events(), run.processes()}) {
    send_file(path, true);
  }
  for (const auto& folder : {run.resources(), run.gpus()}) {
    for (const std::string& name : NamesOfFilesIn(folder)) send_file(folder / name, true);
  }
  // The lead only looks whether these are there, or removes them, so their names will do.
  send_file(run.summary(), false);
  if (newest < 0) send_file(run.model(), false);
  for (const auto& [step, path] : checkpoints.List()) {
    if (step <= newest) send_file(path, step == newest);
  }
}

MirrorSource::~MirrorSource() {
  std::error_code ignored;
  if (!kept_ && (all_received_ || !exists(RunDirectory(folder_).model(), ignored)))
    remove_all(folder_, ignored);
}

void MirrorSource::Prepare(bool for_lead) {
  MakePrivateFolder(folder_);
  if (!for_lead) return;
  ++leads_;
  if (std::ofstream(folder_ / ".room") << std::string(64 << 10, ' ') << std::flush) return;
  throw JobError("cannot write to {} ({}); free some space, or set GRADWIRE_CACHE there",
                 folder_.parent_path().string(), ErrnoText(errno));
}

void MirrorSource::Restore(const agent::FilePart& part) {
  const std::filesystem::path path = folder_ / part.name();
  MakePrivateFolder(folder_);
  std::error_code ignored;  // the write reports any failure
  create_directories(path.parent_path(), ignored);
  if (!(std::ofstream(path, std::ios::app) << part.data() << std::flush) || !Refresh(part.name())) {
    throw JobError("cannot write {} ({}); free some space there", path.string(), ErrnoText(errno));
  }
  Sent& sent = sent_[part.name()];
  sent.bytes = sent.size;
}

void MirrorSource::SendChanges(const PartTaker& send) {
  while (!round_.empty()) SendNextPart(send);
  for (auto& [name, sent] : sent_) {
    if (leads_ > 1 && (name.ends_with(".csv") || name.ends_with(".jsonl"))) sent.bytes = 0;
  }
  for (PlanRound(); !round_.empty();) SendNextPart(send);
}

void MirrorSource::SendSomeChanges(const PartTaker& send) {
  constexpr double kSecondsAtATime = 0.1;
  if (round_.empty() && rounds_.Due()) PlanRound();
  for (const double began = Now(); !round_.empty() && Now() - began < kSecondsAtATime;) {
    SendNextPart(send);
  }
}

void MirrorSource::PlanRound() {
  const std::string summary = RunDirectory("").summary();
  std::error_code unreadable;
  const bool ended = exists(folder_ / summary, unreadable);
  std::set<std::string> names = NamesOfFilesIn(folder_);
  names.erase(summary);
  if (!ended && sent_.contains(summary)) round_.push_back({summary, /*removed=*/true});
  for (const std::string& name : names) {
    if (!IsCheckpointName(name)) round_.push_back({name});
  }
  // The newest first: on a slow link the others may be pruned by their turn.
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    if (IsCheckpointName(*name)) round_.push_back({*name});
  }
  for (const auto& [name, sent] : sent_) {
    if (IsCheckpointName(name) && !names.contains(name)) round_.push_back({name, /*removed=*/true});
  }
  if (ended) round_.push_back({summary});
}

bool MirrorSource::Refresh(const std::string& name) {
  FileDescriptor file(open((folder_ / name).c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return false;
  Sent& sent = sent_[name];
  const auto size = static_cast<uint64_t>(status.st_size);
  if (sent.inode != status.st_ino || size < sent.bytes) sent.bytes = 0;
  sent = {std::move(file), status.st_ino, sent.bytes, size};
  return true;
}

void MirrorSource::SendNextPart(const PartTaker& send) {
  constexpr uint64_t kPartBytes = 128 << 10;
  Change& change = round_.front();
  agent::FilePart part;
  part.set_name(change.name);
  if (change.removed) {
    // A checkpoint is removed only if the launcher has a newer one. A slow link may have skipped
    // it.
    const auto next = sent_.upper_bound(change.name);
    if (!IsCheckpointName(change.name) || (next != sent_.end() && IsCheckpointName(next->first))) {
      sent_.erase(change.name);
      part.set_removed(true);
      send(std::move(part));
    }
    return round_.pop_front();
  }
  if (!std::exchange(change.begun, true) && !Refresh(change.name)) return round_.pop_front();

  Sent& sent = sent_[change.name];
  std::string& data = *part.mutable_data();
  data.resize(std::min(kPartBytes, sent.size - sent.bytes));
  if (data.empty() ||
      pread(sent.file.get(), data.data(), data.size(), sent.bytes) != std::ssize(data)) {
    if (IsCheckpointName(change.name)) sent.file = {};  // or it would keep its room when pruned
    return round_.pop_front();
  }
  part.set_offset(sent.bytes);
  part.set_file_size(sent.size);
  sent.bytes += data.size();
  send(std::move(part));
}

void MirrorTarget::Lock() { lock_.emplace(RunDirectory(run_dir_)); }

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
  if (!claimed_) {
    RunDirectory::Claim(run_dir_, "");
    Lock();
    claimed_ = true;
  }
  if (part.offset() == 0) given_up_.erase(part.name());
  const std::optional<Error> error = ErrorFrom([&] {
    if (part.removed()) {
      remove(run_dir_ / name);
    } else if (!given_up_.contains(part.name())) {
      Put(part);
    }
  });
  if (error && !IsRecordName(part.name())) throw Error(*error);
  if (error) GiveUpRecord(part.name(), *error);
  broken_ = false;
}

void MirrorTarget::GiveUpRecord(const std::string& name, const Error& error) {
  given_up_.insert(name);
  std::error_code ignored;
  if (partial_.erase(PartialPathOf(name)) > 0) remove(PartialPathOf(name), ignored);
  if (!std::exchange(warned_, true)) WarnOfRecord(error.what());
}

std::filesystem::path MirrorTarget::PartialPathOf(const std::string& name) const {
  const std::filesystem::path path = run_dir_ / name;
  return path.parent_path() / (".partial-" + path.filename().string());
}

void MirrorTarget::Put(const agent::FilePart& part) {
  const std::filesystem::path path = run_dir_ / part.name();
  const std::filesystem::path partial = PartialPathOf(part.name());
  const bool from_start = part.offset() == 0 && !IsLogName(part.name());
  if (part.offset() == 0) create_directories(path.parent_path());
  // The lock is on that very file, so it must not be replaced.
  if (from_start && path != RunDirectory(run_dir_).run_id()) partial_.insert(partial);
  std::ofstream file(partial_.contains(partial) ? partial : path,
                     from_start ? std::ios::trunc : std::ios::app);
  if (!(file << part.data() << std::flush)) throw RunFileError(path, errno);

  const bool caught_up = part.offset() + part.data().size() == part.file_size();
  if (!caught_up || !partial_.contains(partial)) return;
  // A checkpoint is synced, or a power cut might lose it after the older ones were removed.
  const auto make_durable = [&](const std::filesystem::path& what) {
    if (IsCheckpointName(part.name()))
      fsync(FileDescriptor(open(what.c_str(), O_RDONLY | O_CLOEXEC)).get());
  };
  make_durable(partial);
  rename(partial, path);
  partial_.erase(partial);
  make_durable(path.parent_path());
}

}  // namespace gradwire
