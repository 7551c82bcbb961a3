// The kernel's running totals, as /proc shows them.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace gradwire {

// One direction of a disk or an interface.
struct FlowCounter {
  uint64_t amount = 0;      // sectors or bytes
  uint64_t operations = 0;  // requests or packets
};

struct DeviceCounters {
  FlowCounter in;   // read or received
  FlowCounter out;  // written or sent
};
using DevicesByName = std::map<std::string, DeviceCounters>;

// The first eight fields of /proc/stat. Those after them, guest time, are part of the first two.
enum CpuState { kUser, kNice, kSystem, kIdle, kIoWait, kIrq, kSoftIrq, kSteal, kCpuStates };
using CpuTicks = std::array<uint64_t, kCpuStates>;

// In bytes, under the names of /proc/meminfo.
struct MemoryLevels {
  uint64_t total = 0;
  uint64_t free = 0;
  uint64_t buffers = 0;
  uint64_t cached = 0;
  uint64_t shared = 0;
  uint64_t reclaimable_slab = 0;
};

struct HostCounters {
  std::optional<CpuTicks> cpu;
  std::optional<uint64_t> interrupts;
  std::optional<uint64_t> context_switches;
  std::optional<uint64_t> pages_in;
  std::optional<uint64_t> pages_out;
  DevicesByName disks;  // without partitions and layers, so that each sector counts once
  DevicesByName interfaces;
  MemoryLevels memory;
};

// Reads `root`/proc. Whatever is missing or malformed there is left out.
HostCounters ReadHostCounters(const std::filesystem::path& root);

// Seconds since boot; 0 if unknown.
double ReadUptime(const std::filesystem::path& root);

}  // namespace gradwire
