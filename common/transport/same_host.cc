#include "common/transport/same_host.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <span>

#include <fmt/format.h>

#include "common/base/file_descriptor.h"

namespace gradwire {
namespace {

constexpr std::string_view kAbstractScheme = "ipc://@";

union InternetAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;

  void CopyTo(__be16& port, __be32* words) const {
    port = v4.sin_port;  // it is at the same place in v6
    if (any.sa_family == AF_INET) {
      std::memcpy(words, &v4.sin_addr, sizeof v4.sin_addr);
    } else {
      std::memcpy(words, &v6.sin6_addr, sizeof v6.sin6_addr);
    }
  }
};

}  // namespace

// Asks the kernel, as ss(8) does, for the socket that has this one's two addresses swapped.
bool PeerIsOwnUser(int connection) {
  InternetAddress own{};
  InternetAddress peer{};
  socklen_t size = sizeof own;
  if (getsockname(connection, &own.any, &size) != 0 ||
      getpeername(connection, &peer.any, &size) != 0) {
    return false;
  }
  struct {
    nlmsghdr header;
    inet_diag_req_v2 request;
  } question{{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
             {static_cast<__u8>(own.any.sa_family), IPPROTO_TCP}};
  inet_diag_sockid& wanted = question.request.id;
  peer.CopyTo(wanted.idiag_sport, wanted.idiag_src);
  own.CopyTo(wanted.idiag_dport, wanted.idiag_dst);
  wanted.idiag_cookie[0] = wanted.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  struct {
    nlmsghdr header;
    inet_diag_msg socket;
  } answer{};
  const FileDescriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (send(kernel.get(), &question, sizeof question, 0) < 0 ||
      recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT) < 0 ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return false;
  }
  // A socket that no process holds has no inode and passes for root's. A listener, which the kernel
  // offers when nothing else matches, has no port at its other end.
  return answer.socket.idiag_inode != 0 && answer.socket.id.idiag_dport == wanted.idiag_dport &&
         answer.socket.idiag_uid == geteuid();
}

std::string LocalEndpointOf(const Address& resolved, const Credentials& credentials) {
  const Signature name = credentials.Sign("local socket of " + resolved.ToString());
  return fmt::format("{}gradwire-{:02x}", kAbstractScheme,
                     fmt::join(std::span(name).first(12), ""));
}

bool OwnUserListensOn(const std::string& local_endpoint) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = local_endpoint.copy(address.sun_path + 1, sizeof address.sun_path - 1,
                                            kAbstractScheme.size());
  const FileDescriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  ucred owner{};
  socklen_t size = sizeof owner;
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address),
                 offsetof(sockaddr_un, sun_path) + 1 + length) == 0 &&
         getsockopt(probe.get(), SOL_SOCKET, SO_PEERCRED, &owner, &size) == 0 &&
         owner.uid == geteuid();
}

}  // namespace gradwire
