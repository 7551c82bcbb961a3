#include "common/monitor/host_counters.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <span>
#include <string_view>

namespace gradwire {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

// Removes what comes before `separator` from `text`, and the separator too.
std::string_view TakeUntil(char separator, std::string_view& text) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::string_view TakeField(std::string_view& line) {
  while (line.starts_with(' ')) line.remove_prefix(1);
  return TakeUntil(' ', line);
}

// Fills `numbers` from the start of `line`, and returns how many there were.
size_t ParseCounters(std::string_view line, std::span<uint64_t> numbers) {
  size_t count = 0;
  for (; count < numbers.size(); ++count) {
    const std::string_view field = TakeField(line);
    if (std::from_chars(field.begin(), field.end(), numbers[count]).ec != std::errc()) break;
  }
  return count;
}

// The rest of the line that begins with `key`.
std::string_view LineAfter(std::string_view key, std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = TakeUntil('\n', text);
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return {};
}

std::optional<uint64_t> CounterAfter(std::string_view key, std::string_view text) {
  uint64_t number = 0;
  if (ParseCounters(LineAfter(key, text), {&number, 1}) == 0) return std::nullopt;
  return number;
}

std::optional<CpuTicks> ParseCpuTicks(std::string_view stat) {
  CpuTicks ticks{};
  if (ParseCounters(LineAfter("cpu ", stat), ticks) <= kIdle) return std::nullopt;
  return ticks;
}

MemoryLevels ParseMemoryLevels(std::string_view meminfo) {
  const auto bytes = [&](std::string_view key) {
    return CounterAfter(key, meminfo).value_or(0) * 1024;
  };
  return {.total = bytes("MemTotal:"),
          .free = bytes("MemFree:"),
          .buffers = bytes("Buffers:"),
          .cached = bytes("Cached:"),
          .shared = bytes("Shmem:"),
          .reclaimable_slab = bytes("SReclaimable:")};
}

DevicesByName ParseInterfaces(std::string_view table) {
  DevicesByName interfaces;
  while (!table.empty()) {
    std::string_view line = TakeUntil('\n', table);
    std::string_view label = TakeUntil(':', line);
    std::array<uint64_t, 10> fields{};
    if (ParseCounters(line, fields) < fields.size()) continue;
    interfaces[std::string(TakeField(label))] = {{fields[0], fields[1]}, {fields[8], fields[9]}};
  }
  return interfaces;
}

// Whether the device lives in memory, in a file or on other block devices.
bool IsVirtualDisk(std::string_view name) {
  constexpr std::array kPrefixes = {"loop", "ram", "zram", "dm-", "md", "bcache", "drbd", "zd"};
  return std::ranges::any_of(kPrefixes, [&](const char* start) { return name.starts_with(start); });
}

// "sda" for "sda1" and "nvme0n1" for "nvme0n1p2". For a whole disk, a name that no device has.
std::string DiskOfPartition(std::string_view name) {
  std::string_view disk = name.substr(0, name.find_last_not_of(kDecimalDigits) + 1);
  if (disk.size() == name.size()) return "";
  if (disk.size() > 1 && disk.ends_with('p') &&
      kDecimalDigits.find(disk[disk.size() - 2]) != std::string_view::npos) {
    disk.remove_suffix(1);
  }
  return std::string(disk);
}

// "nvme0n1" for "nvme0c2n1", one of the paths to it. Empty for any other name.
std::string DiskOfNvmePath(const std::string& name) {
  const size_t controller = name.find('c');
  const size_t rest = name.find('n', controller);
  if (!name.starts_with("nvme") || rest == std::string::npos) return "";
  return name.substr(0, controller) + name.substr(rest);
}

DevicesByName ParseDisks(std::string_view table) {
  DevicesByName disks;
  while (!table.empty()) {
    std::string_view line = TakeUntil('\n', table);
    TakeField(line);  // the major and minor numbers
    TakeField(line);
    const std::string_view name = TakeField(line);
    std::array<uint64_t, 7> fields{};
    if (IsVirtualDisk(name) || ParseCounters(line, fields) < fields.size()) continue;
    disks[std::string(name)] = {{fields[2], fields[0]}, {fields[6], fields[4]}};
  }
  // Partitions and NVMe paths repeat their disk's traffic. They are recognised by name, because
  // containers often hide /sys. A partition is kept if its disk is not listed, as under Xen.
  std::set<std::string> repeated;
  for (const auto& [name, counters] : disks) {
    if (disks.contains(DiskOfPartition(name))) repeated.insert(name);
    repeated.insert(DiskOfNvmePath(name));
  }
  for (const std::string& name : repeated) disks.erase(name);
  return disks;
}

}  // namespace

CounterReader::CounterReader(const std::filesystem::path& root) : proc_(root / "proc") {}

HostCounters CounterReader::Read() {
  const std::string stat = stat_.Read();
  const std::string meminfo = meminfo_.Read();
  // /proc/vmstat is the slowest file to read, and is needed only on a host with swap.
  const std::string vmstat = CounterAfter("SwapTotal:", meminfo) == 0U ? "" : vmstat_.Read();
  return {.cpu = ParseCpuTicks(stat),
          .interrupts = CounterAfter("intr ", stat),
          .context_switches = CounterAfter("ctxt ", stat),
          .pages_in = CounterAfter("pswpin ", vmstat),
          .pages_out = CounterAfter("pswpout ", vmstat),
          .disks = ParseDisks(diskstats_.Read()),
          .interfaces = ParseInterfaces(interfaces_.Read()),
          .memory = ParseMemoryLevels(meminfo)};
}

double CounterReader::Uptime() const {
  return static_cast<double>(CounterAfter("", ProcFile(proc_ / "uptime").Read()).value_or(0));
}

std::string CounterReader::ProcFile::Read() {
  constexpr size_t kMostBytes = 16 << 20;
  if (!file_.is_open()) {
    file_ = FileDescriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  }
  std::string text;
  std::array<char, 8192> block;
  while (text.size() < kMostBytes) {
    const ssize_t length = pread(file_.get(), block.data(), block.size(), text.size());
    if (length < 0) file_ = FileDescriptor();  // so the next reading opens it anew
    if (length <= 0) break;
    text.append(block.data(), length);
  }
  return text;
}

}  // namespace gradwire
