// Clocks and timers. All times are doubles, in seconds.
#pragma once

#include <algorithm>
#include <chrono>
#include <string>

namespace gradwire {

// Seconds on this host's monotonic clock.
inline double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Seconds since 1970 on this host's wall clock.
inline double EpochSeconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// The local time: "2019-04-12 19:01:44.027178".
std::string Timestamp();

// Measures a wait that has a deadline. The time between two calls of Waited() counts as one second
// at most, so a process that was suspended (Ctrl-Z, a closed laptop) does not time its peers out.
class WaitTimer {
 public:
  // Seconds waited since construction or Restart(). Call it several times a second.
  double Waited() {
    const double now = Now();
    waited_ += std::min(now - last_call_, 1.0);
    last_call_ = now;
    return waited_;
  }
  void Restart() { *this = WaitTimer(); }

 private:
  double last_call_ = Now();
  double waited_ = 0;
};

// Due() returns true once every `period` seconds, the first time after `delay`.
class PeriodicTimer {
 public:
  explicit PeriodicTimer(double period, double delay = 0) : period_(period), next_(Now() + delay) {}

  bool Due() {
    const double now = Now();
    if (now < next_) return false;
    next_ = now + period_;
    return true;
  }

 private:
  double period_;
  double next_;
};

}  // namespace gradwire
