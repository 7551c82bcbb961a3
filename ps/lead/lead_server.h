#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/checkpoint/checkpoint_file.h"
#include "common/config/process_flags.h"
#include "common/telemetry/process_monitor.h"
#include "common/telemetry/run_recorder.h"
#include "ps/lead/saver.h"
#include "ps/lead/scoreboard.h"
#include "ps/lead/supervisor.h"
#include "ps/rules/coordinator.h"
#include "ps/rules/step_pace.h"
#include "ps/shard/dense_table.h"

namespace gradwire {

// Shard 0, from one checkpoint until the job ends or a shard is lost: the loop that joins a Shard,
// the Coordinator, the Supervisor and the Saver to a socket. Its end closes every connection, which
// is all that the other processes need to start over with the next.
class LeadServer {
 public:
  // What lasts through a recovery. It must outlive the server.
  struct Context {
    const ProcessOptions& options;
    wire::JobSpec& job;
    ProcessMonitor& monitor;
    RunRecorder& recorder;
  };

  LeadServer(const Context& context, FileDescriptor listener, Checkpoint start);
  ~LeadServer();

  // Returns true when the job has completed, or false if it has lost a shard. Throws the Error of
  // a job that has failed or was stopped. In the first and last case it has told everyone.
  bool Run();

 private:
  friend class LeadServerPeer;  // the fuzz target, which brings the messages itself

  void Train();
  void HaltAndSave();
  // Returns false if a lost shard has ruined the save in hand.
  bool AwaitSaver();
  void HandleNextEvent();
  bool WaitsOnlyForDisk() const;
  double SecondsToWait() const;
  void OnMessage(Message& message);
  void CarryOn();
  void OnData(Message& message);
  void OnWorker(int rank, bool present);
  void OnRequest(Roster::Member& worker, Message& message);
  void OnEvaluated(const Lease& lease, const Score& score);
  void SendState(const Roster::Member& shard, const Route& route);
  void StartTraining();
  void SaveIfDue();
  void Respond();
  void WatchPace(const Shard::Output& output);
  void SendWithLeases(int worker, Lane lane, Payload payload);
  void TellWhetherTraining(bool training);
  void SampleSelf(bool last = false);
  void CheckForStall();
  std::string Awaited();

  const Context context_;
  RunRecorder& recorder_;
  const JobPlan plan_;
  Checkpoint start_;  // its values go once every shard has its part
  Coordinator coordinator_;
  Scoreboard scoreboard_;
  Shard shard_;  // before the transport and the saver, which borrow from it
  Transport transport_;
  Socket socket_;
  Supervisor supervisor_;
  Saver saver_;

  bool training_ = false;
  bool clock_runs_ = false;
  bool pinning_ = false;
  bool awaiting_saver_ = false;
  StepPace pace_;
  std::vector<Coordinator::Grant> grants_;
  Shard::Output recorded_;
  wire::Header outgoing_;
  bool progressed_ = false;
  WaitTimer stalled_;
  PeriodicTimer checks_{kSampleSeconds};
  WaitNotice stall_notice_;
};

}  // namespace gradwire
