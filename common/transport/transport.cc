#include "common/transport/transport.h"

#include <array>
#include <cstring>
#include <iterator>
#include <utility>
#include <vector>

#include <glog/logging.h>
#include <zmq_addon.hpp>

#include <cmath>
#include "common/base/error.h"
#include "common/job/limits.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

constexpr auto kMore = zmq::send_flags::sndmore | zmq::send_flags::dontwait;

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

// A process's traffic includes what it passes through shared memory.
size_t BytesInPlace(const wire::Header& header) {
  return sizeof(float) *
         (size_t{header.request().floats_in_place()} + header.answer().floats_in_place());
}

// Answers ZeroMQ's authentication requests (RFC 27) until the context ends.
template <typename OnRefused>
void KeepDoor(zmq::socket_t& door, const Credentials& credentials, OnRefused on_refused) {
  constexpr size_t kId = 1;
  constexpr size_t kPeerAddress = 3;
  try {
    while (true) {
      std::vector<zmq::message_t> request;
      Uninterrupted([&] { return zmq::recv_multipart(door, std::back_inserter(request)); });
      const bool admitted = credentials.Admits(request.back().to_string_view());
      if (!admitted) on_refused(request[kPeerAddress].to_string());
      const std::array<zmq::const_buffer, 6> reply = {
          zmq::str_buffer("1.0"), zmq::buffer(request[kId].data(), request[kId].size()),
          admitted ? zmq::str_buffer("200") : zmq::str_buffer("400")};
      Uninterrupted([&] { return zmq::send_multipart(door, reply); });
    }
  } catch (const zmq::error_t& error) {
    CHECK_EQ(error.num(), ETERM) << error.what();
  }
}

}  // namespace

std::optional<Message> DecodeMessage(const zmq::message_t& header, zmq::message_t payload) {
  Message message;
  if (payload.size() % sizeof(float) != 0 ||
      !message.header.ParseFromArray(header.data(), static_cast<int>(header.size()))) {
    return std::nullopt;
  }
  message.payload = Payload(std::move(payload));
  return message;
}

Transport::Transport(Credentials credentials) : credentials_(std::move(credentials)) {}

Transport::~Transport() {
  context_.shutdown();
  if (doorkeeper_.joinable()) doorkeeper_.join();
}

bool Transport::IsOurs(const wire::Header& header) const {
  return header.protocol() == kProtocolVersion && header.job_id() == job_id_;
}

std::vector<std::string> Transport::TakeRefused() {
  const std::lock_guard lock(mutex_);
  return {refused_.begin() + std::exchange(refusals_taken_, std::ssize(refused_)), refused_.end()};
}

void Transport::StartAdmitting() {
  if (doorkeeper_.joinable()) return;
  zmq::socket_t door(context_, zmq::socket_type::rep);
  door.set(zmq::sockopt::linger, 0);
  door.bind("inproc://zeromq.zap.01");
  doorkeeper_ = std::thread([this, door = std::move(door)]() mutable {
    KeepDoor(door, credentials_, [&](const std::string& address) {
      constexpr size_t kMostRemembered = 20;
      const std::lock_guard lock(mutex_);
      if (refused_.size() < kMostRemembered) refused_.push_back(address);
    });
  });
}

Socket::Socket(Transport& transport, zmq::socket_type type)
    : transport_(&transport),
      listening_(type == zmq::socket_type::router),
      socket_(transport.context_, type) {
  socket_.set(zmq::sockopt::linger, 0);
  socket_.set(zmq::sockopt::sndhwm, 0);
  socket_.set(zmq::sockopt::rcvhwm, 0);
  socket_.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes);
}

Socket Socket::Listen(Transport& transport, FileDescriptor listener) {
  transport.StartAdmitting();
  Socket socket(transport, zmq::socket_type::router);
  socket.socket_.set(zmq::sockopt::router_mandatory, true);
  // Else a host that loses power would keep its descriptors here for good.
  socket.socket_.set(zmq::sockopt::tcp_keepalive, 1);
  socket.socket_.set(zmq::sockopt::tcp_keepalive_idle, 60);
  if (const Credentials& credentials = transport.credentials_; credentials.encrypt) {
    socket.socket_.set(zmq::sockopt::curve_server, true);
    socket.socket_.set(zmq::sockopt::curve_secretkey, credentials.ServerKeys().secret_key);
  } else {
    socket.socket_.set(zmq::sockopt::plain_server, true);
  }
  socket.socket_.set(zmq::sockopt::use_fd, listener.Release());
  socket.socket_.bind("tcp://127.0.0.1:*");  // with use_fd, only the "tcp" counts
  return socket;
}

Socket Socket::Connect(Transport& transport, const Address& address, bool watched) {
  const Address resolved = Resolve(address);
  Socket socket(transport, zmq::socket_type::dealer);
  socket.socket_.set(zmq::sockopt::ipv6, resolved.host.find(':') != std::string::npos);
  // Shard 0 listens before it has loaded its data, which may take minutes. Callers have deadlines.
  socket.socket_.set(zmq::sockopt::handshake_ivl, 0);
  socket.socket_.set(zmq::sockopt::reconnect_ivl, 20);
  socket.socket_.set(zmq::sockopt::reconnect_ivl_max, 250);
  if (const Credentials& credentials = transport.credentials_; credentials.encrypt) {
    socket.socket_.set(zmq::sockopt::curve_serverkey, credentials.ServerKeys().public_key);
    socket.socket_.set(zmq::sockopt::curve_publickey, credentials.ClientKeys().public_key);
    socket.socket_.set(zmq::sockopt::curve_secretkey, credentials.ClientKeys().secret_key);
  } else {
    socket.socket_.set(zmq::sockopt::plain_username, "gradwire");
    socket.socket_.set(zmq::sockopt::plain_password, credentials.Password());
  }
  if (watched) {
    static std::atomic<int> monitors = 0;
    const std::string name = fmt::format("inproc://events-{}", monitors++);
    CHECK_EQ(0,
             zmq_socket_monitor(socket.socket_.handle(), name.c_str(),
                                ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                                    ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_DISCONNECTED));
    socket.events_ = zmq::socket_t(transport.context_, zmq::socket_type::pair);
    socket.events_.set(zmq::sockopt::linger, 0);
    socket.events_.set(zmq::sockopt::rcvhwm, 0);
    socket.events_.connect(name);
  }
  socket.socket_.connect("tcp://" + resolved.ToString());
  return socket;
}

// ZeroMQ sends an event with a blocking call on its I/O thread, which would hang once the reader
// has closed.
Socket::~Socket() {
  if (events_) zmq_socket_monitor(socket_.handle(), nullptr, 0);
}

void Socket::Send(wire::Header& header, Payload payload) {
  header.set_protocol(kProtocolVersion);
  header.set_job_id(transport_->job_id_);
  zmq::message_t first(header.ByteSizeLong());
  header.SerializeWithCachedSizesToArray(first.data<uint8_t>());
  transport_->bytes_sent_ += first.size() + payload.frame().size() + BytesInPlace(header);

  const auto last = zmq::send_flags::dontwait;
  const bool has_payload = !payload.empty();
  // A send finds no connection only after the peer has refused ours, which its events tell.
  if (!Uninterrupted([&] { return socket_.send(first, has_payload ? kMore : last); })) return;
  if (has_payload) Uninterrupted([&] { return socket_.send(payload.frame(), last); });
}

bool Socket::SendTo(const Route& route, wire::Header& header, Payload payload) {
  try {
    if (!Uninterrupted([&] { return socket_.send(zmq::buffer(route), kMore); })) return false;
  } catch (const zmq::error_t& error) {
    if (error.num() == EHOSTUNREACH) return false;
    throw;
  }
  Send(header, std::move(payload));
  return true;
}

std::optional<Message> Socket::Receive() {
  const auto next = [&](zmq::message_t& frame) {
    return Uninterrupted([&] { return socket_.recv(frame, zmq::recv_flags::dontwait); });
  };
  for (zmq::message_t header; next(header);) {
    Route route;
    if (listening_) {
      route = header.to_string();
      next(header);
    }
    zmq::message_t payload;
    if (header.more()) next(payload);
    transport_->bytes_received_ += header.size() + payload.size();
    if (payload.more()) {
      while (payload.more()) next(payload);
    } else if (std::optional<Message> message = DecodeMessage(header, std::move(payload))) {
      message->route = std::move(route);
      transport_->bytes_received_ += BytesInPlace(message->header);
      return message;
    }
  }
  return std::nullopt;
}

std::optional<Socket::Event> Socket::NextEvent() {
  std::vector<zmq::message_t> frames;
  Uninterrupted([&] {
    return zmq::recv_multipart(events_, std::back_inserter(frames), zmq::recv_flags::dontwait);
  });
  if (frames.empty()) return std::nullopt;
  uint16_t event = 0;
  std::memcpy(&event, frames[0].data(), sizeof event);
  if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) return Event::kConnected;
  if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) return Event::kRefused;
  if (event == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL) return Event::kNotUnderstood;
  return Event::kClosed;
}

void Socket::Wait(std::span<Socket> sockets, int descriptor, double seconds) {
  thread_local std::vector<zmq_pollitem_t> items;
  items.clear();
  for (Socket& socket : sockets) {
    items.push_back({socket.socket_.handle(), 0, ZMQ_POLLIN, 0});
    if (socket.events_) items.push_back({socket.events_.handle(), 0, ZMQ_POLLIN, 0});
  }
  if (descriptor >= 0) items.push_back({nullptr, descriptor, ZMQ_POLLIN, 0});
  // An interrupted poll is only an early return, which callers allow for.
  zmq_poll(items.data(), static_cast<int>(items.size()),
           static_cast<int>(std::ceil(seconds * 1000)));
}

void Socket::LingerFor(double seconds) {
  socket_.set(zmq::sockopt::linger, static_cast<int>(seconds * 1000));
}

}  // namespace gradwire
