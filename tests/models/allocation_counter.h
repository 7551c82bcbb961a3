#pragma once

#include <cstddef>

namespace gradwire {

// How often any thread of this program has called operator new.
size_t AllocationsSoFar();

}  // namespace gradwire
