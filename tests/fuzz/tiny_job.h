// What the targets that run a shard 0 have in common.
#pragma once

#include <string>

#include "common/config/process_flags.h"
#include "common/wire/wire.pb.h"
#include "ps/lead/lead_server.h"

namespace gradwire {

inline constexpr unsigned kTinyJobs = 4;
inline constexpr size_t kTinyJobParameters = 8;

// Two steps of two slots, with Adam, on two shards of one chunk each. `variant` chooses the mode.
wire::JobSpec TinyJob(unsigned variant);

// Step 0 of it.
Checkpoint TinyBeginning();

// With an empty run directory.
ProcessOptions FreshRunOptions();

// One connection's message, in the form of the wire target's input.
struct Sent {
  unsigned connection = 0;
  std::string header;
  std::string payload;
};

// All that a follower and two workers send to shard 0 in that job, from `first_step` on.
std::vector<Sent> TinyConversation(int first_step);

// The real shard 0, but the caller brings its messages and no time passes. Nobody connects to its
// socket, so what it sends is dropped.
class LeadServerPeer {
 public:
  LeadServerPeer(const ProcessOptions& options, wire::JobSpec job, Checkpoint start);

  // Throws what would end the job. A header without a job id gets this job's, unless it is a hello.
  void Deliver(const Sent& sent);
  // As on Ctrl-C.
  void Halt();
  // Writes the summary and the trace.
  void Finish();

  bool finished() const { return server_.coordinator_.finished(); }

 private:
  static constexpr uint64_t kMapEpoch = 1;

  void AwaitDisk();

  wire::JobSpec job_;
  ProcessMonitor monitor_{wire::PS};
  TrainingTracker tracker_;
  LeadServer server_;
  bool halted_ = false;
};

}  // namespace gradwire
