#include "cli/cluster/hostfile_watch.h"

#include <utility>

#include "common/base/console.h"
#include "common/base/program.h"

namespace gradwire {
namespace {

std::map<std::string, int> SlotsByHost(const ClusterConfig& config) {
  std::map<std::string, int> slots;
  if (config.hostfile.empty()) return slots;
  for (const int host : config.worker_hosts) ++slots[config.hosts[host]];
  return slots;
}

}  // namespace

HostfileWatch::HostfileWatch(const ClusterConfig& config)
    : path_(config.hostfile), slots_(SlotsByHost(config)), last_{slots_} {}

std::vector<HostfileWatch::Change> HostfileWatch::Poll() {
  if (path_.empty() || !reads_.Due()) return {};
  Reading reading;
  if (const auto failure =
          ErrorFrom([&] { reading.slots = SlotsByHost(ReadCluster({.hostfile = path_})); })) {
    reading.error = failure->what();
  }
  if (std::exchange(last_, reading) != reading) return {};
  const bool changed = std::exchange(warned_of_, reading.error) != reading.error;
  if (!reading.error.empty()) {
    if (changed) Say("Keeping the hosts as they were: " + reading.error);
    return {};
  }

  std::vector<Change> changes;
  for (const auto& [destination, slots] : slots_) reading.slots.try_emplace(destination, 0);
  for (const auto& [destination, slots] : reading.slots) {
    const int added = slots - std::exchange(slots_[destination], slots);
    if (added != 0) changes.push_back({destination, slots, added});
  }
  return changes;
}

}  // namespace gradwire
