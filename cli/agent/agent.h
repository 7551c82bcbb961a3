#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "cli/agent/agent.pb.h"
#include "cli/agent/file_cache.h"
#include "cli/agent/job_processes.h"
#include "cli/agent/probe.h"
#include "cli/agent/program_processes.h"
#include "cli/agent/run_mirror.h"
#include "common/monitor/gpu_watch.h"
#include "common/monitor/host_sampler.h"

namespace gradwire {

// Does on one host what a launcher asks. On the launcher's own host it is an object in the
// launcher; on another it is `gradwire agent` at the far end of ssh. One thread at a time calls it.
class Agent {
 public:
  using Sink = std::function<void(const agent::Event&)>;

  // Uses the programs beside this one, and `run_dir` itself.
  static std::unique_ptr<Agent> Local(const std::filesystem::path& run_dir, Sink sink);
  // Uses the copies in these two folders of the cache, and mirrors a scratch run directory.
  static std::unique_ptr<Agent> Remote(const std::filesystem::path& libraries,
                                       const std::filesystem::path& programs, Sink sink);

  Agent(const JobProcesses::Options& options, std::filesystem::path cache,
        std::filesystem::path run_dir, Sink sink);

  // A failure becomes an event.
  void Handle(const agent::Request& request);
  // Call it often. Does not wait.
  void Poll();

 private:
  std::optional<agent::Reply> Answer(const agent::Request& request);
  wire::HostSample SampleHost();
  PartTaker PartSink();

  const Sink sink_;
  const std::filesystem::path cache_folder_;
  const std::filesystem::path run_dir_;
  FileCache cache_;
  HostSampler sampler_;
  std::optional<GpuWatch> gpus_;
  std::optional<ProbeServer> probe_server_;
  std::optional<MirrorSource> mirror_;
  ProgramProcesses programs_;
  JobProcesses processes_;  // last, so that they end before their folder goes
};

}  // namespace gradwire
