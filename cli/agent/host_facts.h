#pragma once

#include <filesystem>

#include "cli/agent/agent.pb.h"

namespace gradwire {

// Returns what the launcher and `gradwire doctor` need to know. Free space is measured at `cache`.
agent::Facts InspectThisHost(const std::filesystem::path& cache);

}  // namespace gradwire
