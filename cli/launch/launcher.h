#pragma once

#include <functional>
#include <optional>

#include "cli/launch/job_hosts.h"

namespace gradwire {

// What differs between kinds of job: which processes to start, what to do when one ends, and when
// the job is over. An Error from any method but Finish() becomes the job's failure.
class LaunchPolicy {
 public:
  virtual ~LaunchPolicy() = default;

  // Called once in each round of the loop. Starts the processes that are due.
  virtual void Poll() = 0;
  // A process has printed, sent notes or been sampled. Its exit is passed on after this call.
  virtual void OnUpdate(const agent::Update& update) = 0;
  virtual void OnExit(int id, const agent::Exit& exit) = 0;
  // The host has been dropped, and its processes with it.
  virtual void OnHostLost(int host, const Error& error) = 0;
  virtual void OnFilePart(int /*host*/, const agent::FilePart& /*part*/) {}
  // Called once, for the job's first failure or stop.
  virtual void OnFailure(const Error& /*error*/) {}
  // The job goes on after Ctrl-Z.
  virtual void OnContinued(double /*seconds_suspended*/) {}

  virtual bool IsOver() = 0;
  // Ends the processes that are left, with Launcher::Poll() for any wait. Returns the command's
  // exit status, or throws the job's failure.
  virtual int Finish() = 0;
};

// The loop behind `gradwire train` and `gradwire run`. It passes the hosts' events to a policy, and
// signals (stop, save, Ctrl-Z) to the job. One thread uses it, and a process has only one.
class Launcher {
 public:
  // From now on a request to stop fails the job instead of ending this process at once.
  explicit Launcher(JobHosts& hosts);

  // Returns or throws what the policy's Finish() does.
  int Run(LaunchPolicy& policy);

  // One round of the loop. It sleeps a few milliseconds if little has happened.
  void Poll();
  // Handles and returns the host's next event, if one comes within `seconds`.
  std::optional<agent::Event> HandleEvent(int host, double seconds);

  // The job keeps its first failure. A stop counts as one.
  const std::optional<Error>& failure() const { return failure_; }
  void Fail(const Error& error);
  // Fails the job if `work` throws.
  void Try(const std::function<void()>& work);
  // For a job whose outcome is settled.
  void IgnoreStopRequests() { heeds_stop_ = false; }

 private:
  void Suspend();

  JobHosts& hosts_;
  LaunchPolicy* policy_ = nullptr;
  std::optional<Error> failure_;
  bool heeds_stop_ = true;
};

}  // namespace gradwire
