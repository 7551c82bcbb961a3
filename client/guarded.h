#pragma once

#include "common/base/error.h"
#include "gradwire/client.h"

namespace gradwire {

// Runs the work of a public call, whose callers know only ClientError.
template <typename Work>
decltype(auto) Guarded(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw ClientError(error.what());
  }
}

}  // namespace gradwire
