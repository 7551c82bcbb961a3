#include "common/telemetry/bottleneck.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include <fmt/core.h>

#include "common/base/text.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

// A server thread that runs, or waits for a core, this much of the time is at its limit.
constexpr double kSaturated = 0.85;

// A job's first messages open connections and fetch the weights, and any step may lose its core for
// some milliseconds. In a shorter job, or one with few steps, that outweighs the steps themselves.
constexpr double kShortestJudgedSeconds = 0.1;
constexpr int64_t kFewSteps = 20;
constexpr double kShortestJudgedSecondsOfFewSteps = 0.5;

using Records = std::vector<const ProcessRecord*>;

double Sum(const SecondsByActivity& seconds) {
  return std::accumulate(seconds.begin(), seconds.end(), 0.0);
}

// The time that sets the job's pace, and whose it is.
struct Pace {
  SecondsByActivity seconds{};
  std::string whose = "the workers'";
  double slowdown = 1;  // its compute time over the other workers'
};

// In async mode each worker goes at its own speed, so all of them count.
Pace PaceOfAll(const Records& workers) {
  Pace pace;
  for (const ProcessRecord* worker : workers) {
    const SecondsByActivity seconds = SecondsOf(worker->usage.time());
    for (size_t i = 0; i < seconds.size(); ++i) pace.seconds[i] += seconds[i];
  }
  return pace;
}

// In sync mode the others wait for one worker, so their waiting is only a symptom of whatever holds
// that one up. What it computes longer than they do is the barrier's own cost.
Pace PaceOfSlowest(const Records& workers) {
  const auto busy = [](const ProcessRecord* worker) {
    return Sum(SecondsOf(worker->usage.time())) - worker->usage.time().barrier();
  };
  const ProcessRecord& slowest = **std::max_element(
      workers.begin(), workers.end(), [&](auto* a, auto* b) { return busy(a) < busy(b); });
  Pace pace{SecondsOf(slowest.usage.time()), ProcessName(wire::WORKER, slowest.id.rank) + "'s"};
  if (workers.size() == 1) return pace;

  const double own = pace.seconds[wire::COMPUTE];
  const double usual =
      (PaceOfAll(workers).seconds[wire::COMPUTE] - own) / static_cast<double>(workers.size() - 1);
  pace.slowdown = own / usual;
  pace.seconds[wire::COMPUTE] = std::min(own, usual);
  pace.seconds[wire::BARRIER] += own - pace.seconds[wire::COMPUTE];
  return pace;
}

const char* AdviceFor(size_t activity, bool async, bool one_host) {
  switch (activity) {
    case wire::DATA:
      return "store the examples at the model's own size, or leave a core free with fewer "
             "--threads";
    case wire::COMPUTE:
      return "more cores: workers on further hosts, or more --threads where cores are idle";
    case wire::NETWORK:
      return one_host ? "a larger --batch_size, or --mode single, which sends no messages"
                      : "a larger --batch_size, a faster link, or more --servers on other hosts";
    case wire::BARRIER:
      return async ? "a longer job or a larger --eval_every, as workers idle before each evaluation"
                   : "--mode async, --backup_workers 1, equal hosts, or --slots a multiple of "
                     "--workers";
    default:
      return "more --servers, a larger --batch_size, or a host with idle cores for the ps";
  }
}

}  // namespace

SecondsByActivity SecondsOf(const wire::TimeSplit& time) {
  return {time.data(), time.compute(), time.network(), time.barrier(), time.server()};
}

std::optional<Bottleneck> FindBottleneck(std::span<const ProcessRecord> processes, bool async,
                                         double train_seconds, int64_t steps) {
  Records workers;
  const ProcessRecord* server = nullptr;  // the busiest
  for (const ProcessRecord& process : processes) {
    if (process.usage.time().compute() > 0) workers.push_back(&process);
    if (process.id.role == wire::PS &&
        (server == nullptr || process.usage.busiest_thread() > server->usage.busiest_thread())) {
      server = &process;
    }
  }
  const double shortest =
      steps < kFewSteps ? kShortestJudgedSecondsOfFewSteps : kShortestJudgedSeconds;
  // In a resumed job, the workers' own accounts cover less than `train_seconds`.
  const auto measured = [](const ProcessRecord* worker) {
    return Sum(SecondsOf(worker->usage.time())) >= kShortestJudgedSeconds;
  };
  if (train_seconds < shortest || std::ranges::none_of(workers, measured)) return std::nullopt;

  Pace pace = async ? PaceOfAll(workers) : PaceOfSlowest(workers);
  // A message that a saturated server has yet to read looks to its sender as if it were on the way.
  const bool saturated = server != nullptr && server->usage.busiest_thread() >= kSaturated;
  if (saturated) pace.seconds[wire::SERVER] += std::exchange(pace.seconds[wire::NETWORK], 0);

  const size_t top =
      std::max_element(pace.seconds.begin(), pace.seconds.end()) - pace.seconds.begin();
  const double percent = 100 * pace.seconds[top] / Sum(pace.seconds);
  std::string evidence = fmt::format("{:.0f}% of {} time", percent, pace.whose);
  if (top == wire::BARRIER && pace.slowdown > 1) {
    evidence = fmt::format("{:.0f}% of the time; {} compute time is {:.1f} times the others'",
                           percent, pace.whose, pace.slowdown);
  } else if (server != nullptr && (top == wire::NETWORK || top == wire::SERVER)) {
    const auto per_second = [&](uint64_t bytes) {
      return BytesText(static_cast<double>(bytes) / train_seconds);
    };
    evidence += fmt::format(
        "; {} took in {}/s and sent {}/s, its busiest thread {:.0f}% loaded",
        ProcessName(wire::PS, server->id.rank), per_second(server->usage.bytes_received()),
        per_second(server->usage.bytes_sent()), 100 * server->usage.busiest_thread());
  }
  const bool one_host = std::ranges::all_of(processes, [&](const ProcessRecord& process) {
    return process.id.host == processes.front().id.host;
  });
  return Bottleneck{kActivityNames[top], evidence, AdviceFor(top, async, one_host)};
}

}  // namespace gradwire
