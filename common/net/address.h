// TCP addresses. ZeroMQ resolves no names when it binds, so that is done here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/file_descriptor.h"

namespace gradwire {

struct Address {
  std::string host;  // a name, or an IPv4 or IPv6 address without brackets
  int port = 0;

  // "node0:2222", "[::1]:2222"
  std::string ToString() const;
  bool operator==(const Address&) const = default;
};

// Parses the value of --ps_hosts. Throws an InputError.
std::vector<Address> ParseAddresses(std::string_view list);

// Returns the numeric address, in IPv4 if the host has both kinds. Throws an InputError.
Address Resolve(const Address& address);

bool IsLoopback(const Address& resolved);

// Whether this network namespace has that address. Nothing is sent.
bool IsOfThisHost(const Address& address);

// The address from which this host would reach `peer`. Nothing is sent. Throws an Error.
std::string OwnAddressTowards(const Address& peer);

// Debian gives a host's own name the address 127.0.1.1, so no other host can reach a ps that
// listens on that name. Returns a warning if `address` is such a name, and else an empty string.
std::string LoopbackWarning(const Address& address);

// A socket that listens on this address alone; port 0 takes a free one. Throws an Error.
FileDescriptor ListenOn(const Address& address);

// The numeric address that the socket is bound to.
Address AddressOf(const FileDescriptor& socket);
int PortOf(const FileDescriptor& socket);

}  // namespace gradwire
