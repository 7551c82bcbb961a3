#pragma once

#include <filesystem>

#include "cli/agent/agent.pb.h"

namespace gradwire {

// What the launcher and `gradwire doctor` need to know of this host. Copies go to `cache`.
agent::Facts InspectThisHost(const std::filesystem::path& cache);

}  // namespace gradwire
