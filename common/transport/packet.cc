#include "common/transport/packet.h"

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <utility>

#include <fmt/core.h>
#include <glog/logging.h>

#include "common/job/limits.h"

namespace gradwire {
namespace {

// Calls a ZeroMQ function again if a signal (SIGCONT, a profiler's) interrupted it.
template <typename Call>
auto Uninterrupted(Call call) {
  while (true) {
    try {
      return call();
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) throw;
    }
  }
}

}  // namespace

std::string Handshake::SignedText(PacketKind kind) const {
  return static_cast<char>(kind) +
         std::string(reinterpret_cast<const char*>(this), offsetof(Handshake, signature));
}

Packet Packet::WithBody(size_t size, zmq::message_t payload) {
  return {zmq::message_t(sizeof(Envelope) + size), std::move(payload)};
}

Packet Packet::Of(const Envelope& envelope) { return {zmq::message_t(&envelope, sizeof envelope)}; }

Packet Packet::Of(const Envelope& envelope, const Handshake& handshake) {
  Packet packet = WithBody(sizeof handshake, {});
  std::memcpy(packet.head.data(), &envelope, sizeof envelope);
  std::memcpy(packet.body(), &handshake, sizeof handshake);
  return packet;
}

Packet Packet::Share() {
  Packet other;
  other.head.copy(head);
  other.payload.copy(payload);
  return other;
}

zmq::socket_t NewPacketSocket(zmq::context_t& context, zmq::socket_type type) {
  constexpr int64_t kRoomForCurve = 64;  // ZeroMQ applies the limit before it deciphers
  zmq::socket_t socket(context, type);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::sndhwm, 0);
  socket.set(zmq::sockopt::rcvhwm, 0);
  socket.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes + kRoomForCurve);
  return socket;
}

zmq::socket_t MonitorOf(zmq::context_t& context, zmq::socket_t& socket, int events) {
  static std::atomic<int> monitors = 0;
  const std::string name = fmt::format("inproc://events-{}", monitors++);
  CHECK_EQ(0, zmq_socket_monitor(socket.handle(), name.c_str(), events));
  zmq::socket_t monitor = NewPacketSocket(context, zmq::socket_type::pair);
  monitor.connect(name);
  return monitor;
}

void EndMonitorOf(zmq::socket_t& socket) { zmq_socket_monitor(socket.handle(), nullptr, 0); }

bool SendPacket(zmq::socket_t& socket, std::string_view connection, Packet packet) {
  const auto send = [&](auto&& frame, bool more) {
    const auto flags = more ? zmq::send_flags::sndmore : zmq::send_flags::none;
    return Uninterrupted([&] { return socket.send(frame, flags | zmq::send_flags::dontwait); })
        .has_value();
  };
  const bool has_payload = !packet.payload.empty();
  try {
    return (connection.empty() || send(zmq::buffer(connection), true)) &&
           send(packet.head, has_payload) && (!has_payload || send(packet.payload, false));
  } catch (const zmq::error_t& error) {
    if (error.num() == EHOSTUNREACH) return false;
    throw;
  }
}

std::optional<Packet> ReceivePacket(zmq::socket_t& socket, std::string* connection) {
  const auto next = [&](zmq::message_t& frame) {
    return Uninterrupted([&] { return socket.recv(frame, zmq::recv_flags::dontwait); });
  };
  Packet packet;
  if (!next(packet.head)) return std::nullopt;
  if (connection != nullptr) {
    *connection = packet.head.to_string();
    next(packet.head);
  }
  if (packet.head.more()) next(packet.payload);
  zmq::message_t surplus;
  for (bool more = packet.payload.more(); more && next(surplus);) more = surplus.more();
  return packet;
}

}  // namespace gradwire
