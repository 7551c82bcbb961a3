#pragma once

#include <string>

#include "common/wire/wire.pb.h"

namespace gradwire {

struct ProcessId {
  wire::Role role = wire::WORKER;
  int rank = 0;
  std::string host;
};

// One process of a job, and what it has used.
struct ProcessRecord {
  ProcessId id;
  wire::Usage usage;
};

}  // namespace gradwire
