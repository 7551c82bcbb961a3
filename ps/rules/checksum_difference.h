#pragma once

#include <string>

#include "common/wire/wire.pb.h"

namespace gradwire {

// Compares the checksums in two ranks' calls, in order. Returns an empty string if they agree, and
// otherwise one sentence with the first difference and its likely cause.
std::string ChecksumDifference(int rank, const wire::Call& call, int other_rank,
                               const wire::Call& other);

}  // namespace gradwire
