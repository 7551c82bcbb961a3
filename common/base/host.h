// Facts about this machine and this process.
#pragma once

#include <cstdint>
#include <string>

namespace gradwire {

std::string HostName();

// The cores that this process may use: its affinity mask, capped by its cgroup's quota.
int UsableCores();

// The machine's memory, capped by this process's cgroup.
uint64_t UsableMemoryBytes();

double PeakResidentMegabytes();
double CpuSeconds();

}  // namespace gradwire
