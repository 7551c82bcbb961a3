#pragma once

#include <cstdint>
#include <utility>

#include "common/base/clock.h"
#include "common/base/host.h"

namespace gradwire {

// Distinguishes the out-of-memory killer's SIGKILL from one that somebody has sent, using the
// kernel's count of such kills. That count includes those for a cgroup's limit.
class OomWatch {
 public:
  // Call it often.
  void Poll() {
    if (checks_.Due()) older_ = std::exchange(newer_, KillsSinceBoot());
  }
  // Whether any process on this host was killed for lack of memory in the last few seconds.
  bool HasJustKilled() const { return KillsSinceBoot() > older_; }

 private:
  static uint64_t KillsSinceBoot() { return CountersIn("/proc/vmstat")["oom_kill"]; }

  uint64_t newer_ = KillsSinceBoot();
  uint64_t older_ = newer_;
  PeriodicTimer checks_{3, 3};  // a large process takes a second or two to die
};

}  // namespace gradwire
