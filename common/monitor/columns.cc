#include "common/monitor/columns.h"

#include <array>
#include <cmath>
#include <ctime>

#include "common/monitor/host_sampler.h"

namespace gradwire {
namespace {

template <typename... Getters>
auto SampleFields(Getters... getters) {
  return [=](const wire::HostSample& sample) {
    return std::vector<double>{static_cast<double>((sample.*getters)())...};
  };
}

Traffic InterfaceTraffic(const wire::HostSample& sample, const std::string& name) {
  if (name == "total") return NetworkTraffic(sample);
  for (const wire::HostSample::Interface& interface : sample.interfaces()) {
    if (interface.name() == name) return {interface.received(), interface.sent()};
  }
  return {};
}

}  // namespace

using wire::HostSample;

ColumnGroup CpuColumns() {
  return {"total cpu usage",
          {"usr", "sys", "idl", "wai", "stl"},
          Quantity::kPercent,
          SampleFields(&HostSample::cpu_user, &HostSample::cpu_system, &HostSample::cpu_idle,
                       &HostSample::cpu_wait, &HostSample::cpu_stolen)};
}

ColumnGroup DiskColumns() {
  return {"dsk/total",
          {"read", "writ"},
          Quantity::kByteRate,
          SampleFields(&HostSample::disk_read, &HostSample::disk_written)};
}

ColumnGroup NetworkColumns(const std::string& interface, bool qualified) {
  const auto values = [interface](const HostSample& sample) {
    const Traffic traffic = InterfaceTraffic(sample, interface);
    return std::vector<double>{traffic.received, traffic.sent};
  };
  return {"net/" + interface, {"recv", "send"}, Quantity::kByteRate, values, qualified};
}

ColumnGroup PagingColumns() {
  return {"paging",
          {"in", "out"},
          Quantity::kByteRate,
          SampleFields(&HostSample::paged_in, &HostSample::paged_out)};
}

ColumnGroup SystemColumns() {
  return {"system",
          {"int", "csw"},
          Quantity::kEventRate,
          SampleFields(&HostSample::interrupts, &HostSample::context_switches)};
}

ColumnGroup MemoryColumns() {
  return {"memory usage",
          {"used", "free", "buff", "cach"},
          Quantity::kBytes,
          SampleFields(&HostSample::memory_used, &HostSample::memory_free,
                       &HostSample::memory_buffers, &HostSample::memory_cached)};
}

ColumnGroup GpuColumns(int index) {
  const auto values = [index](const HostSample& sample) {
    std::vector<double> figures(3, NAN);
    if (index >= sample.gpus_size()) return figures;
    const HostSample::Gpu& gpu = sample.gpus(index);
    if (gpu.use_known()) figures[0] = gpu.use();
    if (gpu.memory_total() > 0) {
      figures[1] = static_cast<double>(gpu.memory_used());
      figures[2] = static_cast<double>(gpu.memory_total());
    }
    return figures;
  };
  return {"gpu" + std::to_string(index),
          {"util", "used", "total"},
          Quantity::kPercentThenBytes,
          values,
          /*qualified=*/true};
}

ColumnGroup TimeColumns() { return {"system", {"time"}, Quantity::kLocalTime}; }

ColumnGroup EpochColumns() { return {"epoch", {"epoch"}, Quantity::kEpoch}; }

Columns DefaultCsvColumns() {
  return {CpuColumns(),
          DiskColumns(),
          NetworkColumns("total", /*qualified=*/false),
          PagingColumns(),
          SystemColumns(),
          MemoryColumns(),
          NetworkColumns("lo", /*qualified=*/true),
          TimeColumns(),
          EpochColumns()};
}

std::string LocalTimeText(double epoch_seconds, const char* format) {
  const auto seconds = static_cast<std::time_t>(epoch_seconds);
  std::tm local{};
  localtime_r(&seconds, &local);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &local)};
}

}  // namespace gradwire
