// Names what limits a run. docs/internals/mechanisms.md explains the rules.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "common/telemetry/process_record.h"

namespace gradwire {

// Both in the order of wire::Activity.
inline constexpr std::array kActivityNames = {"data", "compute", "network", "barrier", "server"};
using SecondsByActivity = std::array<double, kActivityNames.size()>;

SecondsByActivity SecondsOf(const wire::TimeSplit& time);

struct Bottleneck {
  std::string activity;
  std::string evidence;
  std::string advice;
};

// Empty if the job was too short to judge.
std::optional<Bottleneck> FindBottleneck(std::span<const ProcessRecord> processes, bool async,
                                         double train_seconds, int64_t steps);

}  // namespace gradwire
