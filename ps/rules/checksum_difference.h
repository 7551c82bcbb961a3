#pragma once

#include <string>

#include "common/wire/wire.pb.h"

namespace gradwire {

// Empty if the checksums in two ranks' calls agree, place by place. Otherwise one sentence with the
// first that differs and the likely cause.
std::string ChecksumDifference(int rank, const wire::Call& call, int other_rank,
                               const wire::Call& other);

}  // namespace gradwire
