// The timeline of --trace.
#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <string>

#include "common/telemetry/event_log.h"
#include "common/wire/wire.pb.h"

namespace gradwire {

// One process's spans, on its own clock, until they are sent to shard 0. Any threads may use it.
// While it is off, Add() costs one atomic load.
class Trace {
 public:
  // Keeps a long job's file small enough to open, and one message large enough for all.
  static constexpr size_t kMostSpans = 100'000;

  void Enable() { enabled_ = true; }
  // Spans of one lane must not overlap.
  void Add(wire::Activity activity, double start, double end, int lane = 0);
  wire::Spans Take();

 private:
  std::atomic<bool> enabled_ = false;
  std::mutex mutex_;
  wire::Spans spans_;
  size_t count_ = 0;
};

struct ProcessTrace {
  std::string name;
  double clock_offset = 0;  // added to its times, gives the seconds since training began
  const wire::Spans* spans = nullptr;
};

// In Chrome's trace event format, which Perfetto opens. Time 0 is the history's start.
std::string TraceJson(std::span<const ProcessTrace> processes, const JobHistory& history);

}  // namespace gradwire
