#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/file_descriptor.h"
#include "common/base/host.h"

namespace gradwire {

// Both ends close on exec.
struct Pipe {
  Pipe();
  FileDescriptor read_end;
  FileDescriptor write_end;
};

// Reads what the pipe holds now, up to a megabyte. Does not wait.
std::string ReadAvailable(const FileDescriptor& pipe);

// A process in a process group of its own, so that a terminal's Ctrl-C reaches only its parent.
// The group is killed when this object is destroyed.
class ChildProcess {
 public:
  struct Options {
    std::vector<std::string> command;                // the program's path, then its arguments
    std::map<std::string, std::string> environment;  // added to the parent's
    std::map<int, int> descriptors;                  // from the child's numbers to the parent's
    std::filesystem::path folder;                    // to start in, if not the parent's
    bool detach_from_terminal = false;               // so that it cannot prompt the user
    bool default_signals = false;                    // resets the signals that the parent ignores
    int signal_if_orphaned = SIGKILL;                // sent when the starting thread ends; 0: none
  };

  struct Exit {
    int status = 0;  // 128 + the signal, if one killed it
    int signal = 0;
  };

  // Throws an Error if the program cannot be run.
  explicit ChildProcess(const Options& options);
  ChildProcess(ChildProcess&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), exit_(other.exit_) {}
  ~ChildProcess();

  pid_t pid() const { return pid_; }
  // Lets the process outlive this object, which must not be used afterwards.
  void Disown() { pid_ = 0; }
  void Signal(int signal);
  // Whether a signal such as SIGSTOP has stopped it.
  bool Suspended() const;
  // Returns the exit, or nothing while the process runs. Does not wait.
  std::optional<Exit> Poll();

 private:
  pid_t pid_ = 0;
  std::optional<Exit> exit_;
};

// Throws an Error if the program cannot be run.
[[noreturn]] void ReplaceThisProcess(const std::vector<std::string>& command);

}  // namespace gradwire
