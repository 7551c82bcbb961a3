#pragma once

#include <cstdint>

namespace gradwire {

// What a shard did with a gradient.
struct GradientFate {
  int64_t staleness = 0;  // updates since the weights that it was computed on
  bool dropped = false;   // for --max_staleness
  bool damped = false;    // for --damp_stale
};

}  // namespace gradwire
