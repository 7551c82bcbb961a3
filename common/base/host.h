// Facts about this machine and this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace gradwire {

std::string HostName();

// Where this program is, and the others beside it.
std::filesystem::path ProgramFolder();

// "AMD EPYC 7B13", or the architecture where the kernel gives no name.
std::string ProcessorName();
// "Linux 6.1.0 x86_64"
std::string SystemName();

struct Cores {
  std::string set;  // equal for processes that run on the same cores, whatever their host's name
  int count = 1;    // in that set
  int quota = 1;    // how many of them this process's cgroup allows it
};

Cores CoresOfThisProcess();
inline int UsableCores() { return CoresOfThisProcess().quota; }

uint64_t MachineMemoryBytes();
// The machine's memory, capped by this process's cgroup.
uint64_t UsableMemoryBytes();
// What is left of that beside this process and the others under its cgroup's limit. The page cache
// counts as free.
uint64_t FreeMemoryBytes();

// This process's memory, in bytes.
struct ProcessMemory {
  uint64_t resident = 0;
  uint64_t peak_resident = 0;
  uint64_t anonymous = 0;  // the resident part that no file backs, so the kernel cannot drop it
  uint64_t mapped = 0;
};

ProcessMemory MemoryOfThisProcess();

struct ResidentMemory {
  double now = 0;
  double peak = 0;
};

ResidentMemory ResidentMegabytes();
double CpuSeconds();

// How long each thread has run or waited for a core. Empty where the kernel does not tell.
std::map<int, double> RunnableSecondsByThread();

}  // namespace gradwire
