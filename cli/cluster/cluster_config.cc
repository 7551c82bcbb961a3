#include "cli/cluster/cluster_config.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <sstream>

#include <gflags/gflags.h>

#include "common/base/text.h"
#include "common/config/cluster.pb.h"
#include "common/config/config_file.h"
#include "common/config/job_config.h"
#include "common/files/whole_file.h"

DEFINE_string(hosts, "", "or -H: [USER@]HOST,... to run on; the ps goes on the first");
DEFINE_string(hostfile, "", "the same, one host a line; slots=N after one gives it N workers");
DEFINE_string(cluster, "", "a Protobuf text file with hosts, ssh_config, interface and port");
DEFINE_string(deploy_mode, "", "single, cluster or cluster2: use the first 1, 2 or 3 hosts");
DEFINE_string(ssh_config, "", "a file for ssh -F, with users, ports, keys or jump hosts");
DEFINE_string(interface, "",
              "the servers' network interface (default: the fastest that all reach)");
DEFINE_int32(port, 0, "shard 0's port, with the others after it (default: any free ones)");

namespace gradwire {
namespace {

// `where` begins the sentence of an error.
void AddHost(const std::string& host, const std::string& where, ClusterConfig& config) {
  const auto odd = [](unsigned char c) {
    return std::isalnum(c) == 0 && (c == '\0' || !std::strchr("._-@", c));
  };
  if (host.empty() || host.front() == '-' || host.back() == '@' || std::ranges::any_of(host, odd)) {
    throw InputError(
        "{}: '{}' is not a host; write NAME or USER@NAME, and put a port or other "
        "options in ~/.ssh/config",
        where, Printable(host));
  }
  if (config.worker_hosts.size() == kMaxWorkers) {
    throw InputError("{}: the limit is {} hosts and slots; list fewer", where, kMaxWorkers);
  }
  const auto place = std::ranges::find(config.hosts, host) - config.hosts.begin();
  if (place == std::ssize(config.hosts)) config.hosts.push_back(host);
  config.worker_hosts.push_back(static_cast<int>(place));
}

void AddHostList(const std::string& list, const std::string& where, ClusterConfig& config) {
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    item.erase(0, item.find_first_not_of(" \t"));
    item.erase(item.find_last_not_of(" \t") + 1);
    if (!item.empty()) AddHost(item, where, config);
  }
}

void AddHostfile(const std::string& path, ClusterConfig& config) {
  std::istringstream lines(ReadTextFile(path, "hostfile", 1 << 20));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::string where = fmt::format("{}, line {}", path, ++number);
    std::istringstream words(line.substr(0, line.find('#')));
    std::string host;
    if (!(words >> host)) continue;
    int slots = 1;
    for (std::string word; words >> word;) {
      std::istringstream value(word.starts_with("slots=") ? word.substr(6) : "");
      if (!(value >> slots) || !value.eof() || slots < 1) {
        throw InputError(
            "{}: '{}' follows the host; write one host a line, and at most slots=N after it", where,
            Printable(word));
      }
    }
    // One past the limit is enough to be refused, and a list such as "," never reaches it.
    slots = std::min(slots, kMaxWorkers + 1);
    for (int slot = 0; slot < slots; ++slot) AddHostList(host, where, config);
  }
}

void KeepHostsOfDeployMode(const std::string& mode, ClusterConfig& config) {
  const std::vector<std::string> modes = {"single", "cluster", "cluster2"};
  RequireOneOf("deploy_mode", mode, modes);
  const auto count = std::ranges::find(modes, mode) - modes.begin() + 1;
  if (count == 1 && config.hosts.empty()) config.worker_hosts = {0};
  if (count > std::max<int64_t>(1, std::ssize(config.hosts))) {
    throw InputError("--deploy_mode {} takes {} hosts; list that many, as in -H node0,node1,node2",
                     mode, count);
  }
  if (!config.hosts.empty()) config.hosts.resize(count);
  std::erase_if(config.worker_hosts, [&](int host) { return host >= count; });
}

}  // namespace

FlagGroup ClusterFlagGroup() {
  return {"Cluster flags",
          {"hosts", "hostfile", "cluster", "deploy_mode", "ssh_config", "interface", "port"}};
}

ClusterFlags ClusterFlagsGiven() {
  if (FlagGiven("hosts") && FLAGS_hosts.empty())
    throw InputError("-H is empty; list the hosts, as in -H node0,node1");
  return {FLAGS_hosts,       FLAGS_hostfile,  FLAGS_cluster, FLAGS_ssh_config,
          FLAGS_deploy_mode, FLAGS_interface, FLAGS_port};
}

ClusterConfig ReadCluster(const ClusterFlags& flags) {
  if (!flags.hosts.empty() && !flags.hostfile.empty()) {
    throw InputError("-H and --hostfile both list the hosts; give one of them");
  }
  ClusterFile file;
  if (!flags.cluster.empty()) ReadConfigFile(flags.cluster, file);
  ClusterConfig config{
      .ssh_config = flags.ssh_config.empty() ? file.ssh_config() : flags.ssh_config,
      .interface = flags.interface.empty() ? file.interface() : flags.interface,
      .port = flags.port == 0 ? file.port() : flags.port};
  if (config.port != 0) RequireInRange("port", config.port, 1024, 65535 - kMaxServers);

  const std::string source = !flags.hosts.empty()     ? "-H"
                             : flags.hostfile.empty() ? flags.cluster
                                                      : flags.hostfile;
  if (!flags.hosts.empty()) {
    AddHostList(flags.hosts, source, config);
  } else if (!flags.hostfile.empty()) {
    AddHostfile(flags.hostfile, config);
  } else {
    for (const std::string& hosts : file.hosts()) AddHostList(hosts, source, config);
  }
  if (!source.empty() && config.hosts.empty())
    throw InputError("{} lists no hosts; add some", source);
  if (!flags.deploy_mode.empty()) KeepHostsOfDeployMode(flags.deploy_mode, config);
  if (flags.deploy_mode.empty()) config.hostfile = flags.hostfile;
  return config;
}

}  // namespace gradwire
