// Asks a child process, `gradwire devices KIND`, for this host's devices. A GPU's driver may hang
// or crash, and a launcher would ship whatever libraries it had loaded to the other hosts.
#pragma once

#include <string>

#include "cli/agent/agent.pb.h"
#include "cli/agent/process_set.h"

namespace gradwire {

// The child writes an agent::Devices here, since drivers print to stdout and stderr.
inline constexpr int kDeviceListDescriptor = 3;

// The child runs as a worker would, and is killed after `seconds`.
agent::Devices ListDevicesInChild(const Installation& installation, const std::string& kind,
                                  double seconds = 30);

}  // namespace gradwire
