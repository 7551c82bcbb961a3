// The kernel's running totals, as /proc shows them.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "common/base/file_descriptor.h"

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
  DevicesByName disks;  // only whole physical disks, so that each sector counts once
  DevicesByName interfaces;
  MemoryLevels memory;
};

// Reads `root`/proc. Whatever is missing or malformed there is left out.
class CounterReader {
 public:
  explicit CounterReader(const std::filesystem::path& root);

  HostCounters Read();
  // Whole seconds since boot; 0 if unknown.
  double Uptime() const;

 private:
  // Keeps a file open, because looking up the path costs as much as reading the text.
  class ProcFile {
   public:
    explicit ProcFile(std::filesystem::path path) : path_(std::move(path)) {}
    // Empty if it cannot be read.
    std::string Read();

   private:
    std::filesystem::path path_;
    FileDescriptor file_;
  };

  std::filesystem::path proc_;
  ProcFile stat_{proc_ / "stat"};
  ProcFile vmstat_{proc_ / "vmstat"};
  ProcFile meminfo_{proc_ / "meminfo"};
  ProcFile diskstats_{proc_ / "diskstats"};
  // Unlike /sys/class/net, this follows the process's network namespace.
  ProcFile interfaces_{proc_ / "net/dev"};
};

}  // namespace gradwire
