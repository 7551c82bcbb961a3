#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "cli/agent/agent.pb.h"
#include "cli/agent/child_process.h"
#include "common/transport/address.h"

namespace gradwire {

// One job's processes on this host. They end with this object, and with the thread that spawned
// them.
class JobProcesses {
 public:
  struct Options {
    std::vector<std::string> loader;  // the words before a program's path, if any
    std::filesystem::path programs;
    bool relay_lead = false;  // its output becomes events, instead of going straight to ours
  };

  explicit JobProcesses(Options options) : options_(std::move(options)) {}

  // Opens a server's socket ahead of it, so that nobody can take the port in between. Returns the
  // port.
  int Listen(const Address& address);
  void Spawn(const agent::Spawn& spawn, const std::filesystem::path& run_dir);

  void StopLead(const wire::Abort& reason);
  void SignalAll(int signal);
  void EndAll() { children_.clear(); }

  // Passes on output and exits. Does not wait.
  void Poll(const std::function<void(const agent::Event&)>& send);

 private:
  struct Child {
    std::string name;
    bool lead = false;
    ChildProcess process;
    FileDescriptor out;
    FileDescriptor err;
    std::string last_words;
  };

  const Options options_;
  std::deque<FileDescriptor> listeners_;
  FileDescriptor to_lead_;
  std::list<Child> children_;
};

}  // namespace gradwire
