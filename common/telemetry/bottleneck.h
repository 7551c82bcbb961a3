// Names what limits a run, from how its workers spent their time.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

#include "common/telemetry/usage.h"

namespace gradwire {

struct Activity {
  const char* name;
  double seconds;
};

std::array<Activity, 5> Activities(const wire::TimeSplit& time);

struct Bottleneck {
  std::string activity;
  std::string evidence;
};

// Empty if no worker has trained.
std::optional<Bottleneck> FindBottleneck(std::span<const ProcessRecord> processes);

}  // namespace gradwire
