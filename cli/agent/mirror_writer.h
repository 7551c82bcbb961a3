#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "cli/agent/run_mirror.h"
#include "common/base/error.h"

namespace gradwire {

// Writes other hosts' files on a thread of its own, so that the launcher goes on keeping the job's
// processes alive while its disk stalls. One thread calls it.
class MirrorWriter {
 public:
  // `target` must outlive it, and is the caller's to use only while idle(). A wait fails after
  // `stall_timeout` seconds in which the disk has taken nothing.
  MirrorWriter(MirrorTarget& target, double stall_timeout);
  // Drops what is still queued.
  ~MirrorWriter();

  // Waits only while tens of megabytes are queued, as of a large checkpoint. Throws as below.
  void Add(const agent::FilePart& part);
  // Waits until all is written. Throws as below.
  void Drain();
  // Throws the Error that has broken the mirror, if any. All later parts are dropped.
  void ThrowIfFailed();

  bool idle();
  bool broken();

 private:
  void WriteQueued();
  // A stop waits too. `enough` runs under the mutex.
  void Await(const std::function<bool()>& enough);

  MirrorTarget& target_;
  const double stall_timeout_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<agent::FilePart> queued_;  // the first stays while it is being written
  size_t queued_bytes_ = 0;
  std::optional<Error> failure_;
  bool closing_ = false;
  std::thread thread_;  // starts with the first part
};

}  // namespace gradwire
