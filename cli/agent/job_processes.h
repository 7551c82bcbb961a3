#pragma once

#include <filesystem>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "cli/agent/agent.pb.h"
#include "cli/agent/child_process.h"
#include "cli/agent/oom_watch.h"
#include "common/base/clock.h"
#include "common/net/address.h"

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

  using Sink = std::function<void(const agent::Event&)>;

  JobProcesses(Options options, std::filesystem::path run_dir)
      : options_(std::move(options)), run_dir_(std::move(run_dir)) {}

  const Options& options() const { return options_; }

  // Opens a server's socket ahead of it and keeps it, so that nobody can take the port before the
  // server starts or when it has died. Returns the port.
  int Listen(const Address& address);
  const FileDescriptor& listener(int port) const { return listeners_.at(port); }
  void Spawn(const agent::Spawn& spawn);

  void StopLead(const wire::Abort& reason);
  // A lead that is still starting is asked once it has sent its first note.
  void AskLeadToSave() { save_due_ = true; }
  void SignalAll(int signal);
  void GiveUp(pid_t pid);
  void EndAll() { children_.clear(); }

  // Passes on output, the lead's notes and exits, and kills what is frozen. Does not wait.
  void Poll(const Sink& send);

 private:
  struct Child {
    agent::Spawn spawn;
    ChildProcess process;
    FileDescriptor out;
    FileDescriptor err;
    FileDescriptor notes;  // the lead's socket
    std::string last_words;
    std::string unfinished_note;
    bool has_sent_notes = false;
    bool owes_notes = false;
    WaitTimer silence;
    agent::Exited::Killer killer = agent::Exited::UNKNOWN;
  };

  static void RelayNotes(Child& child, const Sink& send);
  static void Kill(Child& child, agent::Exited::Killer why);
  void KillIfFrozen(Child& child) const;
  agent::Exited Describe(const Child& child, ChildProcess::Exit exit) const;

  const Options options_;
  const std::filesystem::path run_dir_;
  std::map<int, FileDescriptor> listeners_;  // by port
  std::list<Child> children_;
  bool suspended_ = false;  // all of them, by Ctrl-Z
  bool save_due_ = false;
  OomWatch oom_;
};

}  // namespace gradwire
