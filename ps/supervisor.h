#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/console.h"
#include "common/base/error.h"
#include "common/config/process_flags.h"
#include "common/telemetry/run_recorder.h"
#include "common/transport/transport.h"
#include "ps/roster.h"

namespace gradwire {

// Shard 0's end of the control connections, whose other end is Membership. It gathers the job's
// processes, watches that they live, and tells them when the job is over.
class Supervisor {
 public:
  // The processes' samples go to `recorder`.
  Supervisor(Socket& socket, RunRecorder& recorder, wire::JobSpec job,
             const ProcessOptions& options);

  // Deals with the message if it is a control message, and returns whether it was. Throws the
  // Error of a process that ends the job.
  bool OnMessage(const Message& message);

  // Call it at least every kPollSeconds. Throws an Error if a process is dead or never came.
  void Watch();

  // The member with this rank, if it has been welcomed and may use a data connection; else null.
  Roster::Member* Welcomed(wire::Role role, uint32_t rank);
  void OnReady(Roster::Member& member, const Route& data);
  bool all_ready() const { return all_ready_; }

  // Tells everyone that the job has completed or why it has not, and waits briefly for goodbyes.
  void Dismiss(const std::optional<Error>& error);

  Roster& roster() { return roster_; }
  int threads() const { return job_.config().threads(); }

 private:
  void OnHello(const Message& message);
  void Welcome(Roster::Member& member);
  void WelcomeWorkersIfAllHaveCome();
  void OnLeft(Roster::Member& member, const Error& error);
  std::string WaitingFor();

  Socket& socket_;
  RunRecorder& recorder_;
  wire::JobSpec job_;
  const ProcessOptions& options_;
  Roster roster_;
  bool all_ready_ = false;
  WaitTimer starting_;
  Metronome beat_;
  WaitNotice notice_;
};

}  // namespace gradwire
