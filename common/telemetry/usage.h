#pragma once

#include <cstdint>
#include <string>

#include "common/wire/wire.pb.h"

namespace gradwire {

// One process of a job, and what it has used.
struct ProcessRecord {
  wire::Role role = wire::WORKER;
  int rank = 0;
  std::string host;
  wire::Usage usage;
};

// This process's memory and processor time so far, with the given traffic.
wire::Usage MeasureUsage(uint64_t bytes_sent, uint64_t bytes_received);

}  // namespace gradwire
