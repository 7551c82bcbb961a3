#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "common/base/file_descriptor.h"

namespace gradwire {

// Passes TCP connections from a port of 127.0.0.1 on to a loopback address, as a network would that
// listens in and resets connections.
class Relay {
 public:
  Relay(std::string host, int port);
  ~Relay();

  int port() const { return port_; }

  // From now on a connection is reset whenever it has carried this many bytes; 0 for never.
  void ResetEvery(size_t bytes) { limit_ = bytes; }
  void ResetAll();
  // While it is down, new connections are reset at once.
  void set_down(bool down) { down_ = down; }
  int resets() const { return resets_; }

  // The start of what each connection has carried towards the server.
  std::vector<std::string> Overheard();

 private:
  struct Connection {
    FileDescriptor near;
    FileDescriptor far;
    std::atomic<size_t> carried = 0;
    std::atomic<bool> reset = false;
    std::string overheard;
    std::jthread up;
    std::jthread down;
  };

  void Accept();
  void Pump(Connection& connection, bool upwards);
  void Reset(Connection& connection);

  const std::string target_host_;
  const int target_port_;
  FileDescriptor listener_;
  int port_ = 0;
  std::atomic<size_t> limit_ = 0;
  std::atomic<bool> down_ = false;
  std::atomic<int> resets_ = 0;
  std::mutex mutex_;
  std::list<Connection> connections_;
  std::thread acceptor_;
};

// A blocking connection to an IPv4 address of loopback; not open if it is refused.
FileDescriptor ConnectOnLoopback(const std::string& host, int port);

}  // namespace gradwire
