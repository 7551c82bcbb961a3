#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "cli/cluster/host.h"
#include "common/base/error.h"

namespace gradwire {

// One attempt at connecting to a host, made in the background, and the connection if it succeeds.
class HostConnection {
 public:
  // `prepare` runs on this object's own thread once the agent answers, and may throw an Error.
  HostConnection(const std::string& destination, const std::string& ssh_config,
                 const std::filesystem::path& run_dir, const std::function<void(Host&)>& prepare);
  // Cancels an attempt that is still going on.
  ~HostConnection();

  // The host is null until it is prepared, and from then on the caller may use it. Neither call
  // waits.
  std::shared_ptr<Host> host();
  std::optional<Error> failure();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Host> host_;
  std::optional<Error> failure_;
  bool prepared_ = false;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace gradwire
