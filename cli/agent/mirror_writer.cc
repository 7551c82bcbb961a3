#include "cli/agent/mirror_writer.h"

#include <chrono>

#include "common/base/program.h"
#include "common/base/stop.h"

namespace gradwire {

MirrorWriter::MirrorWriter(MirrorTarget& target, double stall_timeout)
    : target_(target), stall_timeout_(stall_timeout) {}

MirrorWriter::~MirrorWriter() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    if (failure_ && !queued_.empty()) RequestStop(*failure_);  // the disk may never let it go
  }
  changed_.notify_all();
  thread_.join();
}

void MirrorWriter::Add(const agent::FilePart& part) {
  constexpr size_t kMostBytesQueued = 64 << 20;
  Await([&] { return queued_bytes_ < kMostBytesQueued; });
  if (!thread_.joinable()) thread_ = std::thread(&MirrorWriter::WriteQueued, this);
  const std::lock_guard lock(mutex_);
  if (failure_) return;
  queued_.push_back(part);
  queued_bytes_ += part.data().size();
  changed_.notify_all();
}

void MirrorWriter::Drain() {
  Await([&] { return queued_.empty(); });
}

void MirrorWriter::ThrowIfFailed() {
  const std::lock_guard lock(mutex_);
  if (failure_) throw Error(*failure_);
}

bool MirrorWriter::idle() {
  const std::lock_guard lock(mutex_);
  return queued_.empty();
}

bool MirrorWriter::broken() {
  const std::lock_guard lock(mutex_);
  return failure_.has_value();
}

void MirrorWriter::Await(const std::function<bool()>& enough) {
  std::unique_lock lock(mutex_);
  for (WaitTimer stalled; !failure_ && !enough(); PostponeStop()) {
    const size_t parts = queued_.size();
    changed_.wait_for(lock, std::chrono::milliseconds(200));
    if (queued_.size() < parts) stalled.Restart();
    if (stalled.Waited() <= stall_timeout_) continue;
    failure_ = JobError(
        "the run directory has taken nothing for {:g} s; look for a stuck disk, or raise "
        "--stall_timeout",
        stall_timeout_);
  }
  if (failure_) throw Error(*failure_);
}

void MirrorWriter::WriteQueued() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !queued_.empty(); });
    if (closing_) return;
    const agent::FilePart& part = queued_.front();
    lock.unlock();
    const std::optional<Error> error = ErrorFrom([&] { target_.Write(part); });
    lock.lock();
    queued_bytes_ -= part.data().size();
    queued_.pop_front();
    if (!failure_) failure_ = error;
    if (failure_) queued_.clear();
    changed_.notify_all();
  }
}

}  // namespace gradwire
