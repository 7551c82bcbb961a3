// A job of a user's program: real servers, and each rank's client on a thread of the test's.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gradwire/client.h"

namespace gradwire {

struct RanksOptions {
  int ranks = 2;
  int servers = 1;  // 0 for a rank that is started by itself
  const char* transport = "auto";
  const char* timeout = "60";
};

// Returns, by rank, the ClientError that ended it, or nothing. The servers must then end by
// themselves.
std::vector<std::string> RunRanks(const RanksOptions& options,
                                  const std::function<void(Client&)>& program);

}  // namespace gradwire
