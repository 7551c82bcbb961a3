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

// One try at connecting to a host, made in the background, and the connection if it succeeds.
class HostConnection {
 public:
  // `prepare` runs on the line's own thread once the agent answers, and may throw an Error.
  HostConnection(const std::string& destination, const std::string& ssh_config,
                 const std::filesystem::path& run_dir, const std::function<void(Host&)>& prepare);
  // Breaks off a try that is still going on.
  ~HostConnection();

  // Null until it is prepared; from then on the host is the caller's to use. Neither waits.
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
