#include "common/monitor/host_sampler.h"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <string_view>
#include <utility>

#include "common/base/clock.h"

namespace gradwire {
namespace {

// How far a counter has advanced. One that fell has wrapped if it was near the end of its 32 or 64
// bits and is now near their start; otherwise it was reset, and the advance is unknown.
std::optional<uint64_t> CounterAdvance(uint64_t before, uint64_t after) {
  constexpr uint64_t kLongestWrap = uint64_t{1} << 31;
  if (after >= before) return after - before;
  const uint64_t wrapped =
      before <= UINT32_MAX ? static_cast<uint32_t>(after - before) : after - before;
  if (wrapped < kLongestWrap) return wrapped;
  return std::nullopt;
}

std::optional<uint64_t> CounterAdvance(std::optional<uint64_t> before,
                                       std::optional<uint64_t> after) {
  if (!before || !after) return std::nullopt;
  return CounterAdvance(*before, *after);
}

// A reset from just under 4 GiB looks like a wrap. The count of operations tells them apart, since
// it falls only on a reset.
FlowCounter FlowAdvance(const FlowCounter& before, const FlowCounter& after) {
  const std::optional<uint64_t> operations = CounterAdvance(before.operations, after.operations);
  if (!operations) return {};
  return {CounterAdvance(before.amount, after.amount).value_or(0), *operations};
}

// Leaves out devices that did nothing.
DevicesByName DevicesAdvance(const DevicesByName& before, const DevicesByName& after) {
  DevicesByName advance;
  for (const auto& [name, now] : after) {
    const auto then = before.find(name);
    if (then == before.end()) continue;  // its counters may hold a long history
    const DeviceCounters moved = {FlowAdvance(then->second.in, now.in),
                                  FlowAdvance(then->second.out, now.out)};
    if (moved.in.amount > 0 || moved.out.amount > 0) advance[name] = moved;
  }
  return advance;
}

// Returns nothing if there were no ticks.
std::optional<CpuTicks> TicksAdvance(const std::optional<CpuTicks>& before,
                                     const std::optional<CpuTicks>& after) {
  if (!before || !after) return std::nullopt;
  CpuTicks ticks{};
  for (size_t state = 0; state < ticks.size(); ++state) {
    ticks[state] = CounterAdvance((*before)[state], (*after)[state]).value_or(0);
  }
  // The kernel may move time that it had called iowait over to idle. Those ticks are not new.
  if (!CounterAdvance((*before)[kIoWait], (*after)[kIoWait])) {
    ticks[kIdle] -= std::min(ticks[kIdle], (*before)[kIoWait] - (*after)[kIoWait]);
  }
  if (ticks == CpuTicks{}) return std::nullopt;
  return ticks;
}

// Whether the interface is a bond, bridge or VLAN, whose traffic a physical one counts as well.
bool IsLayeredInterface(std::string_view name) {
  constexpr std::array kPrefixes = {"bond", "team", "vlan", "br", "virbr", "docker", "ifb"};
  return name.find('.') != std::string_view::npos ||
         std::ranges::any_of(kPrefixes, [&](const char* start) { return name.starts_with(start); });
}

void SetCpuShares(const CpuTicks& ticks, wire::HostSample& sample) {
  const double all = std::accumulate(ticks.begin(), ticks.end(), 0.0);
  if (all == 0) return;
  const auto share = [&](CpuState state) { return 100.0 * ticks[state] / all; };
  sample.set_cpu_user(share(kUser) + share(kNice) + share(kIrq) + share(kSoftIrq));
  sample.set_cpu_system(share(kSystem));
  sample.set_cpu_idle(share(kIdle));
  sample.set_cpu_wait(share(kIoWait));
  sample.set_cpu_stolen(share(kSteal));
}

void SetMemoryLevels(const MemoryLevels& memory, wire::HostSample& sample) {
  // Shared memory is listed as cache, but cannot be dropped.
  const uint64_t droppable = memory.cached - std::min(memory.cached, memory.shared);
  const uint64_t spare = memory.free + memory.buffers + droppable + memory.reclaimable_slab;
  sample.set_memory_total(memory.total);
  sample.set_memory_used(memory.total - std::min(memory.total, spare));
  sample.set_memory_free(memory.free);
  sample.set_memory_buffers(memory.buffers);
  sample.set_memory_cached(memory.cached);
}

// `counted` holds what happened during those seconds.
wire::HostSample SampleOver(double seconds, const HostCounters& counted) {
  constexpr double kSectorBytes = 512;  // in /proc/diskstats, whatever the disk's own size
  const auto rate = [&](double amount) { return seconds > 0 ? amount / seconds : 0; };
  const auto page_bytes = static_cast<double>(sysconf(_SC_PAGESIZE));

  wire::HostSample sample;
  sample.set_seconds(seconds);
  SetCpuShares(counted.cpu.value_or(CpuTicks{}), sample);
  for (const auto& [name, disk] : counted.disks) {
    sample.set_disk_read(sample.disk_read() + rate(disk.in.amount * kSectorBytes));
    sample.set_disk_written(sample.disk_written() + rate(disk.out.amount * kSectorBytes));
  }
  sample.set_paged_in(rate(counted.pages_in.value_or(0) * page_bytes));
  sample.set_paged_out(rate(counted.pages_out.value_or(0) * page_bytes));
  for (const auto& [name, flows] : counted.interfaces) {
    wire::HostSample::Interface& interface = *sample.add_interfaces();
    interface.set_name(name);
    interface.set_loopback(name == "lo");
    interface.set_layered(IsLayeredInterface(name));
    interface.set_received(rate(flows.in.amount));
    interface.set_sent(rate(flows.out.amount));
  }
  sample.set_interrupts(rate(counted.interrupts.value_or(0)));
  sample.set_context_switches(rate(counted.context_switches.value_or(0)));
  SetMemoryLevels(counted.memory, sample);
  return sample;
}

}  // namespace

HostSampler::HostSampler(const std::filesystem::path& root)
    : reader_(root),
      counters_(reader_.Read()),
      counted_at_(Now()),
      ticks_(counters_.cpu.value_or(CpuTicks{})) {}

wire::HostSample HostSampler::Sample() {
  const HostCounters before = std::exchange(counters_, reader_.Read());
  const double began = std::exchange(counted_at_, Now());
  ticks_ = TicksAdvance(before.cpu, counters_.cpu).value_or(ticks_);
  return SampleOver(
      counted_at_ - began,
      {.cpu = ticks_,
       .interrupts = CounterAdvance(before.interrupts, counters_.interrupts),
       .context_switches = CounterAdvance(before.context_switches, counters_.context_switches),
       .pages_in = CounterAdvance(before.pages_in, counters_.pages_in),
       .pages_out = CounterAdvance(before.pages_out, counters_.pages_out),
       .disks = DevicesAdvance(before.disks, counters_.disks),
       .interfaces = DevicesAdvance(before.interfaces, counters_.interfaces),
       .memory = counters_.memory});
}

wire::HostSample HostSampler::SinceBoot() const { return SampleOver(reader_.Uptime(), counters_); }

Traffic NetworkTraffic(const wire::HostSample& sample) {
  Traffic traffic;
  for (const wire::HostSample::Interface& interface : sample.interfaces()) {
    if (interface.loopback() || interface.layered()) continue;
    traffic.received += interface.received();
    traffic.sent += interface.sent();
  }
  return traffic;
}

}  // namespace gradwire
