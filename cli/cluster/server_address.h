// Where a server should listen. A host's name is no guide: on the host itself it often means
// 127.0.1.1, and from outside it may mean the slower of two networks.
#pragma once

#include <string>

#include "cli/cluster/cluster.h"

namespace gradwire {

struct ServerAddress {
  agent::Facts::Interface interface;
  agent::Probe probe;  // the host answers it until asked to listen or to serve another probe
};

// The best of that host's interfaces that every other host really reaches, on `port` unless that is
// 0: the one named `interface` if that is given, else the one whose address the user gave as the
// host's name, else the fastest. With one host, loopback, unless `more_may_come`. Throws an Error
// if there is none.
ServerAddress ChooseServerAddress(Cluster& cluster, int host, const std::string& interface,
                                  int port, bool more_may_come = false);

}  // namespace gradwire
