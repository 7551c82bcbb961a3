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
  if (path_.empty() || !looks_.Due()) return {};
  Look look;
  if (const auto error =
          ErrorFrom([&] { look.slots = SlotsByHost(ReadCluster({.hostfile = path_})); })) {
    look.mistake = error->what();
  }
  if (std::exchange(last_, look) != look) return {};
  const bool news = std::exchange(warned_of_, look.mistake) != look.mistake;
  if (!look.mistake.empty()) {
    if (news) Say("Keeping the hosts as they were: " + look.mistake);
    return {};
  }

  std::vector<Change> changes;
  for (const auto& [destination, slots] : slots_) look.slots.try_emplace(destination, 0);
  for (const auto& [destination, slots] : look.slots) {
    const int added = slots - std::exchange(slots_[destination], slots);
    if (added != 0) changes.push_back({destination, slots, added});
  }
  return changes;
}

}  // namespace gradwire
