// --ps_hosts and Slurm's node lists. They are only parsed: no name is looked up.
#include <glog/logging.h>

#include "common/config/scheduler.h"
#include "common/net/address.h"
#include "tests/fuzz/target.h"

namespace gradwire {
namespace {

void ReadAddresses(std::string_view input) {
  for (const Address& address : ParseAddresses(input)) {
    CHECK(!address.host.empty() && address.port > 0 && address.port <= 65535) << address.ToString();
  }
}

Seeds AddressSeeds() { return {"node0:2222,[::1]:2223,127.0.0.1:1"}; }

void ReadNodeList(std::string_view input) {
  CHECK_LE(FirstHostOf(input).size(), input.size());
  CHECK_LE(LastHostOf(input).size(), input.size());
}

Seeds NodeListSeeds() { return {"node[03-05,09]", "rack[1-2]n[7,9],login"}; }

const bool kAddressesAdded = AddFuzzTarget("addresses", {ReadAddresses, AddressSeeds});
const bool kNodeListAdded = AddFuzzTarget("node_list", {ReadNodeList, NodeListSeeds});

}  // namespace
}  // namespace gradwire
