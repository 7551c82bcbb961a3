// Requests from outside that this process stop: SIGINT, SIGTERM, SIGHUP, or its launcher.
//
// A request ends the process at once, until StopGracefullyFromNowOn(). Then ThrowIfStopped() throws
// it, and the process has a few seconds to leave things tidy; a second signal cuts that short.
#pragma once

#include "common/base/error.h"

namespace gradwire {

// Call it before any other thread exists, for it blocks the signals in those to come.
void WatchForStopSignals();

// `descriptor` is a pipe from the launcher. A line "STATUS REASON" on it is a request to stop with
// that error, and so is its end, which means that the launcher is gone.
void WatchLauncher(int descriptor);

Error StoppedBy(int signal);
inline bool IsStop(const Error& error) { return error.exit_status() > kExitSignalBase; }

inline constexpr int kStopGraceSeconds = 8;
void StopGracefullyFromNowOn();

// Costs one atomic load. Every loop that waits or works for long calls it.
void ThrowIfStopped();

// A signal to a whole job reaches its processes a moment apart, so a peer's end may be seen before
// the stop that caused it. Waits that moment, and returns the stop if there is one, or else
// `error`.
Error StopBehind(const Error& error);

// From now on Ctrl-Z does not suspend this process, but makes SuspensionRequested() true once. That
// lets a launcher suspend its children first.
void CatchSuspension();
bool SuspensionRequested();

}  // namespace gradwire
