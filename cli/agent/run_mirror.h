// Processes on another host write their part of the run directory into a scratch folder there. It
// is copied to the launcher as it grows, so a lost connection loses next to nothing.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "cli/agent/agent.pb.h"

namespace gradwire {

// Owns the scratch folder, and removes it, unless it has a model that the launcher may lack.
class MirrorSource {
 public:
  explicit MirrorSource(std::filesystem::path folder) : folder_(std::move(folder)) {}
  ~MirrorSource();

  // Throws an Error if the folder cannot be written to.
  void Prepare() const;
  void OnAllReceived() { all_received_ = true; }

  // Sends what has been appended or replaced since the last call; the summary last, since readers
  // take it to mean that the rest is there.
  void SendChanges(const std::function<void(agent::FilePart)>& send);

 private:
  struct Sent {
    ino_t inode = 0;
    uint64_t bytes = 0;
  };

  void SendChangesOf(const std::string& name, const std::function<void(agent::FilePart)>& send);

  const std::filesystem::path folder_;
  std::map<std::string, Sent> sent_;
  bool all_received_ = false;
};

class MirrorTarget {
 public:
  // If `claim`, no process on this host claims `run_dir`, so the first part to come does.
  MirrorTarget(std::filesystem::path run_dir, bool claim)
      : run_dir_(std::move(run_dir)), claimed_(!claim) {}
  ~MirrorTarget() { DropPartialFiles(); }

  // A file appears, or replaces its old self, only once it has caught up. Throws an Error, and
  // then ignores all further parts: a file with a hole must not pass for whole, nor the summary
  // for that of a whole run.
  void Write(const agent::FilePart& part);

  void DropPartialFiles();

  bool broken() const { return broken_; }
  // False if the folder may be another run's.
  bool claimed() const { return claimed_; }

 private:
  const std::filesystem::path run_dir_;
  bool claimed_;
  bool broken_ = false;
  std::set<std::filesystem::path> partial_;
};

}  // namespace gradwire
