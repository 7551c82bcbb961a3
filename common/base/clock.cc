#include "common/base/clock.h"

#include <ctime>

#include <fmt/chrono.h>

namespace gradwire {

std::string Timestamp() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm local{};
  localtime_r(&now.tv_sec, &local);
  return fmt::format("{:%Y-%m-%d %H:%M:%S}.{:06}", local, now.tv_nsec / 1000);
}

}  // namespace gradwire
