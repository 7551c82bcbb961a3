#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/agent/agent.pb.h"

namespace gradwire {

// Decides whether a program's job has failed, and through which process. When one rank dies the
// others fall over it, and may be gone before it is. It sees no clock and no processes. Ids are
// those of ProgramJob.
class Verdict {
 public:
  Verdict(int ranks, int servers) : ranks_(ranks), processes_(ranks + servers) {}

  void OnConnected(int rank) { processes_[rank].connected = true; }
  void OnBlame(int rank, int64_t blamed);
  void OnExit(int id, const agent::ProgramExit& exit);

  bool Runs(int id) const { return !processes_[id].exit; }
  bool AnyRankRuns() const;
  bool AllConnected() const;

  // As far as is known now. It may still be running.
  std::optional<int> Culprit() const;
  // "exited with status 3"
  std::string WhatHappenedTo(int culprit) const;

 private:
  struct Process {
    bool connected = false;
    std::optional<int> blames;
    std::optional<agent::ProgramExit> exit;
  };

  const int ranks_;
  std::vector<Process> processes_;
  std::vector<int> ended_;  // in order
};

}  // namespace gradwire
