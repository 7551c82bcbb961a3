#include "cli/cluster/server_address.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "common/base/program.h"
#include "common/base/text.h"
#include "common/net/address.h"
#include "common/net/credentials.h"

namespace gradwire {
namespace {

using Interface = agent::Facts::Interface;

std::vector<Interface> CandidatesOf(const Host& host, const std::string& wanted) {
  std::vector<Interface> candidates(host.facts().interfaces().begin(),
                                    host.facts().interfaces().end());
  if (!wanted.empty()) {
    std::vector<std::string> names(candidates.size());
    std::ranges::transform(candidates, names.begin(), [](const Interface& i) { return i.name(); });
    std::erase_if(candidates,
                  [&](const Interface& interface) { return interface.name() != wanted; });
    if (candidates.empty()) {
      throw InputError("{} has no interface '{}' that is up; give --interface {}", host.name(),
                       Printable(wanted), Listed(names, "or"));
    }
  }
  std::string named;
  ErrorFrom([&] { named = Resolve({host.name(), 0}).host; });
  const auto merit = [&](const Interface& interface) {
    return std::tuple(interface.address() == host.name(), interface.megabits(),
                      interface.address() == named);
  };
  std::ranges::stable_sort(candidates, std::greater(), merit);
  return candidates;
}

ServerAddress ServeProbesAt(Host& host, const Interface& interface, int port) {
  agent::Request request;
  agent::Probe& probe = *request.mutable_serve_probes();
  probe.mutable_endpoint()->set_address(interface.address());
  probe.mutable_endpoint()->set_port(port);
  probe.set_secret(NewToken());
  probe.mutable_endpoint()->set_port(host.Ask(request).port());
  return {interface, probe};
}

// Returns a phrase such as "from node2 at 10.0.0.1 (no answer)", or nothing if all hosts reach it.
std::string WhoFailsToReach(Cluster& cluster, int host, const ServerAddress& address) {
  agent::Request request;
  *request.mutable_probe() = address.probe;
  std::vector<std::string> failures(cluster.size());
  cluster.OnEach([&](int index) {
    if (index != host) failures[index] = cluster[index].Ask(request).probe().failure();
  });
  for (int index = 0; index < cluster.size(); ++index) {
    if (failures[index].empty()) continue;
    return fmt::format("from {} at {} ({})", cluster[index].name(), address.interface.address(),
                       failures[index]);
  }
  return "";
}

}  // namespace

ServerAddress ChooseServerAddress(Cluster& cluster, int host, const std::string& interface,
                                  int port, bool more_may_come) {
  const bool for_more = more_may_come && cluster[host].facts().interfaces_size() > 0;
  if ((cluster.size() == 1 || cluster.all_local()) && !for_more) {
    Interface loopback;
    loopback.set_name("lo");
    loopback.set_address("127.0.0.1");
    return ServeProbesAt(cluster[host], loopback, port);
  }
  std::vector<std::string> failures;
  for (const Interface& candidate : CandidatesOf(cluster[host], interface)) {
    ServerAddress address = ServeProbesAt(cluster[host], candidate, port);
    failures.push_back(WhoFailsToReach(cluster, host, address));
    if (failures.back().empty()) return address;
  }
  throw JobError(
      "{} cannot be reached {}; connect the hosts by IPv4, or open a port in the firewall "
      "and give it as --port",
      cluster[host].name(), failures.empty() ? "at any address" : Listed(failures, "or"));
}

}  // namespace gradwire
