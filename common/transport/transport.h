// Messages over ZeroMQ. No send blocks and no queue has a limit here: the protocol bounds them, as
// a worker has at most one gradient and one set of weights in flight for each chunk.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include <zmq.hpp>

#include "common/base/file_descriptor.h"
#include "common/transport/address.h"
#include "common/transport/credentials.h"
#include "common/transport/payload.h"
#include "common/wire/wire.pb.h"

namespace gradwire {

// The longest that any loop sleeps before it looks at its deadlines and at stop requests.
inline constexpr double kPollSeconds = 0.05;

// Names one connection to a listening socket. Never reused.
using Route = std::string;

struct Message {
  Route route;  // empty on a connecting socket
  wire::Header header;
  Payload payload;
};

// Nothing unless the frames are a header and a whole number of floats, which may be none.
std::optional<Message> DecodeMessage(const zmq::message_t& header, zmq::message_t payload);

// What a process's sockets share. It outlives them, and any thread may use it.
class Transport {
 public:
  explicit Transport(Credentials credentials);
  ~Transport();

  // Every header sent from now on carries it.
  void set_job_id(uint64_t id) { job_id_ = id; }
  // Whether a header is of this protocol and this job.
  bool IsOurs(const wire::Header& header) const;

  // The addresses of the connections refused since the last call, up to a few in all.
  std::vector<std::string> TakeRefused();

  uint64_t bytes_sent() const { return bytes_sent_; }
  uint64_t bytes_received() const { return bytes_received_; }

 private:
  friend class Socket;

  // Has ZeroMQ check each new connection's password before it passes on any message.
  void StartAdmitting();

  const Credentials credentials_;
  zmq::context_t context_;
  std::thread doorkeeper_;
  std::mutex mutex_;
  std::vector<std::string> refused_;
  ptrdiff_t refusals_taken_ = 0;
  std::atomic<uint64_t> job_id_ = 0;
  std::atomic<uint64_t> bytes_sent_ = 0;
  std::atomic<uint64_t> bytes_received_ = 0;
};

// Used by one thread at a time.
class Socket {
 public:
  enum class Event { kConnected, kRefused, kNotUnderstood, kClosed };

  // Serves any number of connections on a socket from ListenOn().
  static Socket Listen(Transport& transport, FileDescriptor listener);
  // Keeps trying until the peer is there. If `watched`, NextEvent() tells how that goes.
  static Socket Connect(Transport& transport, const Address& address, bool watched = false);

  Socket(Socket&&) = default;
  ~Socket();

  void Send(wire::Header& header, Payload payload = {});
  // Returns false if that connection has closed.
  bool SendTo(const Route& route, wire::Header& header, Payload payload = {});

  // Neither waits. What is not a well-formed message is dropped.
  std::optional<Message> Receive();
  std::optional<Event> NextEvent();

  // Returns when one of the sockets has a message or an event, when `descriptor` (unless negative)
  // is readable, or after `seconds`.
  static void Wait(std::span<Socket> sockets, int descriptor = -1, double seconds = kPollSeconds);

  // Gives what is still queued this long to leave when the socket closes; by default it is dropped.
  void LingerFor(double seconds);

 private:
  Socket(Transport& transport, zmq::socket_type type);

  Transport* transport_;
  bool listening_;
  zmq::socket_t events_;
  zmq::socket_t socket_;
};

}  // namespace gradwire
