// What a program tells its user. Any thread may call the functions.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "common/base/clock.h"

namespace gradwire {

// A line on stderr, and in the log file if there is one. It waits for neither.
void Say(std::string_view line);

// Draws a terminal's last line anew, as for a progress bar; Say() keeps clear of it. An empty
// `line` removes it.
void ShowStatusLine(std::string_view line);

// Passes on another process's stderr as it is.
void RelayToStderr(std::string text);

// From now on only this thread reaches stderr, so that it has the last word.
void ReserveConsole();

// Waits until all that was said has been written, but no longer than this, and no longer than a
// second for a log whose disk is stuck.
void FlushConsole(double seconds = 60);

// Writes to stdout, after all that was said. Throws an Error if that fails.
void PrintResult(std::string_view text);

// Whether `descriptor` leads to the same regular file as stderr, as under Slurm or --detach. That
// file is a job's log, whose disk must neither hold the job up nor fail it.
bool LeadsToLogFile(int descriptor);

// PrintResult() for a job whose results are in its run directory: a full log is no failure.
void PrintJobResult(std::string_view text);

// From now on, what is said and glog's LOG(INFO) also go to `write`, as lines with their time. It
// is called on a thread of its own, and throws nothing.
using LogWriter = std::function<void(std::span<const std::string> lines)>;
void LogTo(LogWriter write);

// Says what a wait is for, once it has lasted a second and now and then afterwards.
class WaitNotice {
 public:
  // Call it throughout the wait; `what` is empty while there is none.
  void WaitingFor(const std::string& what);

 private:
  std::string what_;
  PeriodicTimer reminder_{0};
};

}  // namespace gradwire
