#include "cli/agent/probe.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/net/address.h"

namespace gradwire {
namespace {

// After the secret, the client sends one-byte requests: for an echo, or for a stream of data.
constexpr char kEcho = 'e';
constexpr char kStream = 's';
constexpr double kRampUpSeconds = 0.2;
constexpr double kMeasuredSeconds = 0.6;
constexpr size_t kStreamPieceBytes = 256 << 10;

// Sets a deadline for every later call on the socket, including connect().
void PrepareProbeSocket(const FileDescriptor& connection, int seconds) {
  const timeval deadline{.tv_sec = seconds};
  const int on = 1;
  setsockopt(connection.get(), SOL_SOCKET, SO_RCVTIMEO, &deadline, sizeof deadline);
  setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof deadline);
  setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

bool Put(const FileDescriptor& connection, std::string_view bytes) {
  return send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
}

// Reads `count` bytes, or returns nothing if fewer arrive.
std::string Get(const FileDescriptor& connection, size_t count) {
  std::string bytes(count, 0);
  return recv(connection.get(), bytes.data(), count, MSG_WAITALL) == std::ssize(bytes) ? bytes : "";
}

bool Echoes(const FileDescriptor& connection) {
  return Put(connection, {&kEcho, 1}) && Get(connection, 1)[0] == kEcho;
}

double MedianRoundTrip(const FileDescriptor& connection) {
  std::vector<double> seconds;
  for (const double began = Now(); seconds.size() < 21 && Now() - began < 2;) {
    const double sent_at = Now();
    Echoes(connection);
    seconds.push_back(Now() - sent_at);
  }
  std::sort(seconds.begin(), seconds.end());
  return seconds[seconds.size() / 2];
}

double BitsPerSecond(const FileDescriptor& connection) {
  Put(connection, {&kStream, 1});
  std::vector<char> piece(kStreamPieceBytes);
  const auto receive_for = [&](double seconds) {
    const double began = Now();
    double bytes = 0;
    for (ssize_t got = 1; got > 0 && Now() - began < seconds; bytes += std::max<ssize_t>(got, 0)) {
      got = recv(connection.get(), piece.data(), piece.size(), 0);
    }
    return 8 * bytes / (Now() - began);
  };
  receive_for(kRampUpSeconds);
  return receive_for(kMeasuredSeconds);
}

}  // namespace

ProbeServer::ProbeServer(const agent::Probe& probe)
    : secret_(probe.secret()),
      listener_(ListenOn({probe.endpoint().address(), probe.endpoint().port()})),
      thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

int ProbeServer::port() const { return PortOf(listener_); }

void ProbeServer::Serve(const std::stop_token& stop) const {
  for (pollfd waiting{listener_.get(), POLLIN}; !stop.stop_requested(); poll(&waiting, 1, 20)) {
    const FileDescriptor connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection.is_open()) continue;
    PrepareProbeSocket(connection, 1);
    if (Get(connection, secret_.size()) != secret_) continue;
    char command = 0;
    while ((command = Get(connection, 1)[0]) == kEcho) Put(connection, {&kEcho, 1});
    if (command != kStream) continue;
    const std::string piece(kStreamPieceBytes, 0);
    for (const double began = Now(); Now() - began < 3 && Put(connection, piece);) {
    }
  }
}

agent::ProbeResult RunProbe(const agent::Probe& probe) {
  agent::ProbeResult result;
  const FileDescriptor connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  PrepareProbeSocket(connection, 3);
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(probe.endpoint().port())};
  inet_pton(AF_INET, probe.endpoint().address().c_str(), &address.sin_addr);
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    result.set_failure(errno == EINPROGRESS ? "no answer" : ErrnoText(errno));
  } else if (!Put(connection, probe.secret()) || !Echoes(connection)) {
    result.set_failure("another machine answers there");
  } else if (probe.measure()) {
    result.set_round_trip_seconds(MedianRoundTrip(connection));
    result.set_bits_per_second(BitsPerSecond(connection));
  }
  return result;
}

}  // namespace gradwire
