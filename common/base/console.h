// Output to stderr, stdout and the log file. Any thread may call the functions.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "common/base/clock.h"

namespace gradwire {

// Queues a line for stderr, and for the log file if there is one. It never blocks on either.
void Say(std::string_view line);

// Redraws the terminal's last line, as for a progress bar. Say() prints above that line. An empty
// `line` removes it.
void ShowStatusLine(std::string_view line);

// Queues another process's output for stderr, unchanged and without logging it.
void RelayToStderr(std::string text);

// From now on other threads' lines go only to the log, so this thread's message is printed last.
void ReserveConsole();

// Waits up to `seconds` for the queued lines to be written, but at most a second for a stuck log.
void FlushConsole(double seconds = 60);

// Flushes the console and writes `text` to stdout. Throws an Error if the write fails.
void PrintResult(std::string_view text);

// Whether `descriptor` leads to the same regular file as stderr, as under Slurm or --detach. That
// file is a job's log, whose disk must neither block the job nor fail it.
bool LeadsToLogFile(int descriptor);

// Like PrintResult(), but never fails if stdout is the job's log. It is for results that are also
// saved in the run directory.
void PrintJobResult(std::string_view text);

// From now on the lines of Say() and of glog's LOG(INFO) also go to `write`, each with a timestamp.
// `write` is called on a background thread and must not throw.
using LogWriter = std::function<void(std::span<const std::string> lines)>;
void LogTo(LogWriter write);

// Prints "Waiting for ..." once a wait has lasted a second, and every 20 seconds after that. One
// thread at a time may use it.
class WaitNotice {
 public:
  // Call it throughout the wait; `what` is empty while there is none.
  void WaitingFor(const std::string& what);

 private:
  std::string what_;
  PeriodicTimer reminder_{0};
};

}  // namespace gradwire
