// The lead through a whole job. After each lost shard it makes a new LeadServer from the last
// checkpoint.
#include <utility>

#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/checkpoint/resume.h"
#include "ps/lead/lead_server.h"
#include "ps/roles.h"

namespace gradwire {

void RunLeadServer(const ProcessOptions& options, const FileDescriptor& listener, wire::JobSpec job,
                   Checkpoint start, const std::function<Checkpoint()>& initial) {
  StopGracefullyFromNowOn();
  ProcessMonitor monitor(wire::PS);
  if (job.config().trace()) monitor.trace().Enable();
  monitor.WatchGpusOf(job.config());
  TrainingTracker tracker(options, "ps 0", job, start.manifest);

  const std::optional<Error> error = ErrorFrom([&] {
    const LeadServer::Context context{options, job, monitor, tracker};
    while (!LeadServer(context, listener.Duplicate(), std::exchange(start, {})).Run()) {
      TellLauncher({LauncherNote::kBusy});
      std::optional<Checkpoint> saved = NewestCheckpointOf(job, options.run_dir);
      start = saved ? std::move(*saved) : initial();
      tracker.GoBackTo(start.manifest);
    }
  });
  tracker.Finish(error);
  if (error) throw Error(*error);
}

}  // namespace gradwire
