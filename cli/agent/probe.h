// Finds out whether one host reaches another at an address, and how fast.
#pragma once

#include <string>
#include <thread>

#include "cli/agent/agent.pb.h"
#include "common/base/file_descriptor.h"

namespace gradwire {

// Listens on the probe's address until it is destroyed, and answers clients that know the secret.
class ProbeServer {
 public:
  // Throws an Error if it cannot listen.
  explicit ProbeServer(const agent::Probe& probe);

  int port() const;

 private:
  void Serve(const std::stop_token& stop) const;

  const std::string secret_;
  const FileDescriptor listener_;
  std::jthread thread_;
};

// Takes a few seconds at most.
agent::ProbeResult RunProbe(const agent::Probe& probe);

}  // namespace gradwire
