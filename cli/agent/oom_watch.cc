#include "cli/agent/oom_watch.h"

#include <fstream>
#include <string>
#include <utility>

namespace gradwire {

void OomWatch::Poll() {
  if (checks_.Due()) older_ = std::exchange(newer_, KillsSinceBoot());
}

uint64_t OomWatch::KillsSinceBoot() {
  std::ifstream counters("/proc/vmstat");
  uint64_t count = 0;
  for (std::string name; counters >> name >> count;) {
    if (name == "oom_kill") return count;
  }
  return 0;
}

}  // namespace gradwire
