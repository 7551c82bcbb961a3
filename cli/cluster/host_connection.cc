#include "cli/cluster/host_connection.h"

#include "common/base/program.h"

namespace gradwire {

HostConnection::HostConnection(const std::string& destination, const std::string& ssh_config,
                               const std::filesystem::path& run_dir,
                               const std::function<void(Host&)>& prepare) {
  thread_ = std::thread([=, this] {
    const std::optional<Error> error = ErrorFrom([&] {
      const std::shared_ptr<Host> host = Host::At(destination, ssh_config, run_dir);
      {
        const std::lock_guard lock(mutex_);
        if (closing_) return;
        host_ = host;
      }
      host->Connect();
      prepare(*host);
    });
    std::unique_lock lock(mutex_);
    failure_ = error;
    prepared_ = !error;
    changed_.wait(lock, [&] { return closing_; });  // ssh would end with this thread
    host_.reset();
  });
}

HostConnection::~HostConnection() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    if (host_ && !prepared_) host_->HangUp();
  }
  changed_.notify_all();
  thread_.join();
}

std::shared_ptr<Host> HostConnection::host() {
  const std::lock_guard lock(mutex_);
  return prepared_ ? host_ : nullptr;
}

std::optional<Error> HostConnection::failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

}  // namespace gradwire
