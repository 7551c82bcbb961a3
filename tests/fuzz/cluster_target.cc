// The two files that list hosts. They are only read: no host is looked up or contacted.
#include <glog/logging.h>

#include "cli/cluster/cluster_config.h"
#include "tests/fuzz/target.h"

namespace gradwire {
namespace {

void ReadHosts(const ClusterFlags& flags) {
  const ClusterConfig config = ReadCluster(flags);
  for (const int host : config.worker_hosts) {
    const std::string& name = config.hosts.at(host);
    CHECK(!name.starts_with('-') && name.find('\0') == std::string::npos) << "not a host: " << name;
  }
}

void ReadClusterFile(std::string_view input) {
  ReadHosts({.cluster = Scratch().Write("cluster", input)});
}

Seeds ClusterFileSeeds() {
  return {"hosts: [\"a\", \"me@b,c\"]\nssh_config: \"f\" interface: \"eth0\" port: 2222\n",
          "hosts: 'n\\x41'"};
}

void ReadHostfile(std::string_view input) {
  ReadHosts({.hostfile = Scratch().Write("hostfile", input)});
}

Seeds HostfileSeeds() { return {"a slots=2  # a comment\n\nme@b.example\nc,d\n"}; }

const bool kClusterFileAdded = AddFuzzTarget("cluster_file", {ReadClusterFile, ClusterFileSeeds});
const bool kHostfileAdded = AddFuzzTarget("hostfile", {ReadHostfile, HostfileSeeds});

}  // namespace
}  // namespace gradwire
