#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/console.h"
#include "common/base/error.h"
#include "common/config/process_flags.h"
#include "common/telemetry/run_recorder.h"
#include "common/transport/transport.h"
#include "ps/rules/membership.h"

namespace gradwire {

// Shard 0's end of the control connections, whose other end is ControlClient. It gathers the job's
// processes, lets workers come and go, watches that all live, and tells them when the job is over.
class Supervisor {
 public:
  // Once the job has started, it tells `on_worker` of each that becomes ready or goes. It resolves
  // the job's --threads. Samples and events go to `recorder`.
  Supervisor(Socket& socket, RunRecorder& recorder, wire::JobSpec& job, int64_t first_step,
             const ProcessOptions& options, std::function<void(int rank, bool present)> on_worker);

  // Deals with the message if it is a control message, and returns whether it was. Throws the
  // Error of a process that ends the job.
  bool OnMessage(Message& message);

  // Call it at least every kPollSeconds. `drained`: the socket has just had no message left.
  void Watch(bool drained);
  // Throws an Error if the job has waited too long for processes that it cannot do without.
  void CheckDeadlines();

  // The sender of a message on a data connection, or null if it has no part in the job.
  Roster::Member* SenderOf(const wire::Header& header);
  void OnReady(Roster::Member& member, const Route& data);

  bool started() const { return started_; }
  // The further shard whose part of the state is gone, if any. The job cannot go on from here.
  const std::optional<std::string>& lost_shard() const { return lost_shard_; }

  // Tells everyone that the job has completed or why it has not, and waits briefly for goodbyes.
  void Dismiss(const std::optional<Error>& error);

  Roster& roster() { return roster_; }

 private:
  // One whose place is held by a process that may be dead.
  struct Applicant {
    Message hello;
    WaitTimer waiting;
  };

  // Returns false if it must wait.
  bool Consider(Applicant& applicant);
  void Welcome(Roster::Member& member);
  void MoveTowardsStart();
  int Quorum();
  void OnAbort(Roster::Member& member, const Error& error);
  void OnGone(Roster::Member& member, const char* kind, const std::string& how);
  std::string WaitingFor();

  Socket& socket_;
  RunRecorder& recorder_;
  wire::JobSpec& job_;
  const int64_t first_step_;
  const ProcessOptions& options_;
  const std::function<void(int, bool)> on_worker_;
  const bool recovering_;  // this process has trained the job before

  Roster roster_;
  std::list<Applicant> applicants_;
  std::vector<Route> closed_;  // control connections whose last words may yet be unread
  uint32_t tickets_ = 0;
  std::optional<WaitTimer> since_quorum_;
  bool gathered_ = false;  // workers are welcome from then on
  bool started_ = false;
  std::optional<std::string> lost_shard_;
  std::string last_to_go_;
  WaitTimer starting_;
  WaitTimer without_workers_;
  PeriodicTimer beat_;
  WaitNotice notice_;
};

}  // namespace gradwire
