#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/cluster/hostfile_watch.h"
#include "cli/launch/job_hosts.h"
#include "common/base/clock.h"

namespace gradwire {

// Decides which of a job's processes run where: it restarts servers, lets workers go, and gives
// workers to hosts that come. None of its calls waits for a host. Each throws an Error if the job
// cannot go on.
class ProcessKeeper {
 public:
  ProcessKeeper(const JobConfig& job, ProcessOptions options, const ClusterConfig& config,
                int max_restarts, JobHosts& hosts);

  // Starts what is due and checks the deadlines. Call it often.
  void Poll();
  // Gives the host this many more workers, or fewer of those it has yet to get.
  void OnHostfileChange(const HostfileWatch::Change& change);
  void OnNote(const agent::Note& note);
  void OnExit(int host, const agent::Exited& exited);
  // The host has been dropped, and its processes with it.
  void OnHostLost(int host, const Error& error);
  // From now on nothing is started, and only the lead's end matters.
  void WindDown() { ending_ = true; }

  // If the lead has ended by itself, and so has spoken.
  std::optional<int> lead_status() const { return lead_status_; }
  bool lead_runs() const { return processes_.front().state == State::kRunning; }
  bool any_runs() const;

 private:
  enum class State {
    kVacant,
    kDue,  // a server, as soon as its host is here
    kRunning,
    kDismissed,  // by a lead that may yet be started again
  };
  struct Process {
    wire::Role role = wire::WORKER;
    int rank = 0;
    int host = -1;  // where it runs, or last did
    State state = State::kVacant;
    int dead_pid = 0;                 // of the last in this place
    std::optional<WaitTimer> missed;  // since a server was lost
    WaitTimer dismissed;
    std::set<int> crashes;  // the signals by which processes in this place have crashed
  };
  struct Obituary {
    std::string text;
    WaitTimer age;
  };

  void Start(Process& process);
  void StartWorkersOn(int host);
  void CheckDeadlines();
  void OnAlive();
  void OnLeadExit(const agent::Exited& exited, const Error& cause);
  void OnWorkerExit(const agent::Exited& exited, const Error& cause);
  // Throws if the server has crashed in this way before, as it would then go on doing so.
  static void NoteCrash(Process& server, const agent::Exited& exited, const Error& cause);
  void Restart(Process& server, const Error& cause);
  Error CauseOf(int host, const agent::Exited& exited) const;
  // Those that run, or will again once the lead does.
  int WorkersAtHand(std::optional<int> host = std::nullopt) const;
  int WorkersOwed() const;

  JobConfig job_;
  ProcessOptions options_;
  const int max_restarts_;
  const bool has_hostfile_;
  JobHosts& hosts_;
  std::vector<Process> processes_;  // the lead first; a worker for every rank that there may be
  std::vector<int> owed_;           // by host: workers that it is to get when there is room
  std::vector<Obituary> obituaries_;
  int restarts_ = 0;
  bool has_trained_ = false;
  bool lead_trains_ = false;               // the present one
  std::optional<WaitTimer> reassembling_;  // since a restarted lead began to wait for the others
  bool ending_ = false;
  std::optional<int> lead_status_;
};

}  // namespace gradwire
