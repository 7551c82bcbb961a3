#include "common/net/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <memory>

#include <glog/logging.h>

#include "common/base/error.h"
#include "common/base/text.h"

namespace gradwire {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

AddressList LookUp(const Address& address) {
  int failure = 0;
  for (const int family : {AF_INET, AF_INET6}) {
    const addrinfo hints{.ai_family = family, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    const int result =
        getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
    if (result == 0) return {found, freeaddrinfo};
    if (failure == 0) failure = result;
  }
  throw InputError("cannot find the host '{}' ({}); check its spelling, or give its IP address",
                   Printable(address.host), gai_strerror(failure));
}

std::string InNumbers(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> numbers{};
  CHECK_EQ(0,
           getnameinfo(address, size, numbers.data(), numbers.size(), nullptr, 0, NI_NUMERICHOST));
  return numbers.data();
}

Address ParseAddress(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ')));
  text = text.substr(0, text.find_last_not_of(' ') + 1);
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  int port = 0;
  const char* end = text.data() + text.size();
  if (colon == std::string_view::npos || host.empty() ||
      std::from_chars(text.data() + colon + 1, end, port).ptr != end || port < 1 || port > 65535) {
    throw InputError("'{}' in --ps_hosts is not HOST:PORT; write it as in node0:2222",
                     Printable(text));
  }
  return {std::string(host), port};
}

}  // namespace

std::string Address::ToString() const {
  const bool ipv6 = host.find(':') != std::string::npos;
  return ipv6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

std::vector<Address> ParseAddresses(std::string_view list) {
  std::vector<Address> addresses;
  for (size_t first = 0; first <= list.size();) {
    const size_t comma = std::min(list.size(), list.find(',', first));
    const Address address = ParseAddress(list.substr(first, comma - first));
    if (std::find(addresses.begin(), addresses.end(), address) != addresses.end()) {
      throw InputError("--ps_hosts lists {} twice; give each shard its own port",
                       address.ToString());
    }
    addresses.push_back(address);
    first = comma + 1;
  }
  return addresses;
}

Address Resolve(const Address& address) {
  const AddressList found = LookUp(address);
  return {InNumbers(found->ai_addr, found->ai_addrlen), address.port};
}

bool IsOfThisHost(const Address& address) {
  const AddressList found = LookUp({address.host, 0});
  const FileDescriptor probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0;
}

std::string OwnAddressTowards(const Address& peer) {
  const AddressList found = LookUp(peer);
  const FileDescriptor route(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  if (connect(route.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(route.get(), reinterpret_cast<sockaddr*>(&own), &size) != 0) {
    throw JobError("there is no route to {} ({}); check the network", peer.host, ErrnoText(errno));
  }
  return InNumbers(reinterpret_cast<sockaddr*>(&own), size);
}

bool IsLoopback(const Address& resolved) {
  return resolved.host.starts_with("127.") || resolved.host == "::1";
}

std::string LoopbackWarning(const Address& address) {
  const Address resolved = Resolve(address);
  if (!IsLoopback(resolved) || resolved == address || address.host == "localhost") return "";
  return fmt::format(
      "{} means {} on this host, which no other host can reach, so if workers run elsewhere put "
      "this host's IP address in --ps_hosts",
      address.host, resolved.host);
}

FileDescriptor ListenOn(const Address& address) {
  const AddressList found = LookUp(address);
  FileDescriptor listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;  // or the last job's closed connections would hold the port for a minute
  if (listener.is_open() &&
      setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(listener.get(), found->ai_addr, found->ai_addrlen) == 0 &&
      listen(listener.get(), SOMAXCONN) == 0) {
    return listener;
  }
  if (errno == EADDRINUSE) {
    throw JobError("{} is already in use; end the program that holds it or choose another port",
                   address.ToString());
  }
  throw InputError(
      "cannot listen on {} ({}); --ps_hosts needs an address of this host and a port "
      "above 1023 at this shard's place",
      address.ToString(), ErrnoText(errno));
}

Address AddressOf(const FileDescriptor& socket) {
  sockaddr_in6 address{};  // the port is at the same place in sockaddr_in
  socklen_t size = sizeof address;
  PCHECK(getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
  return {InNumbers(reinterpret_cast<sockaddr*>(&address), size), ntohs(address.sin6_port)};
}

int PortOf(const FileDescriptor& socket) { return AddressOf(socket).port; }

}  // namespace gradwire
