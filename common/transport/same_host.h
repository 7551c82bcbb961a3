// What two processes can do because they share a host.
#pragma once

#include <string>

#include "common/net/address.h"
#include "common/net/credentials.h"

namespace gradwire {

// Whether the other end of a TCP connection is held by a process of this user on this host.
bool PeerIsOwnUser(int connection);

// A server that encrypts also listens on a Unix socket, where the processes of its own host need no
// cipher. This is the socket's name for ZeroMQ. It is abstract, so it leaves no file behind and
// belongs to the network namespace, as the address does.
std::string LocalEndpointOf(const Address& resolved, const Credentials& credentials);

// Check this before connecting: any user could take the name and read the unencrypted traffic.
bool OwnUserListensOn(const std::string& local_endpoint);

}  // namespace gradwire
