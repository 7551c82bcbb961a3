#include "common/telemetry/trace.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <iterator>
#include <utility>

#include <fmt/core.h>

#include "common/telemetry/event_json.h"

namespace gradwire {

void Trace::Add(wire::Activity activity, double start, double end, int lane) {
  if (!enabled_.load(std::memory_order_relaxed) || end <= start) return;
  const std::lock_guard lock(mutex_);
  const int last = spans_.end_size() - 1;
  if (last >= 0 && spans_.activity(last) == activity && spans_.lane(last) == lane &&
      spans_.end(last) == start) {
    return spans_.set_end(last, end);
  }
  spans_.add_activity(activity);
  spans_.add_lane(lane);
  spans_.add_start(start);
  spans_.add_end(end);
  if (++count_ == kMostSpans) enabled_ = false;
}

wire::Spans Trace::Take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(spans_, {});
}

std::string TraceJson(std::span<const ProcessTrace> processes, const JobHistory& history) {
  std::string events;
  int pid = 0;
  for (const ProcessTrace& process : processes) {
    ++pid;
    fmt::format_to(std::back_inserter(events),
                   R"({}{{"ph":"M","name":"process_name","pid":{},"args":{{"name":"{}"}}}})",
                   pid > 1 ? ",\n" : "", pid, process.name);
    // In whole microseconds, so that spans which touch are not read as overlapping.
    const auto microseconds = [&](double time) {
      const double seconds = time + process.clock_offset;  // from a peer, so it may be anything
      return seconds > 0 && seconds < 1e12 ? std::llround(seconds * 1e6) : 0;
    };
    const wire::Spans& spans = *process.spans;
    const int count =
        std::min({spans.activity_size(), spans.lane_size(), spans.start_size(), spans.end_size()});
    for (int i = 0; i < count; ++i) {
      const int64_t start = microseconds(spans.start(i));
      const int64_t length = microseconds(spans.end(i)) - start;
      if (length <= 0) continue;
      std::string name = wire::Activity_Name(spans.activity(i));
      std::transform(name.begin(), name.end(), name.begin(), ::tolower);
      fmt::format_to(std::back_inserter(events),
                     ",\n"
                     R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{},"dur":{}}})",
                     name, pid, pid * int64_t{1000} + spans.lane(i), start, length);
    }
  }
  for (const JobEvent& event : history.latest) {
    const double seconds = std::max(0.0, event.epoch - history.started_at.value_or(event.epoch));
    const Json mark = {{"ph", "i"},
                       {"s", "g"},
                       {"name", EventName(event.kind)},
                       {"pid", 1},
                       {"ts", std::llround(seconds * 1e6)},
                       {"args", {{"step", event.step}, {"text", event.text}}}};
    events += (events.empty() ? "" : ",\n") + JsonText(mark);
  }
  return "{\"traceEvents\":[\n" + events + "\n]}\n";
}

}  // namespace gradwire
