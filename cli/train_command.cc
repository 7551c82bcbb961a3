#include "cli/commands.h"
#include "cli/launcher.h"
#include "cli/single_process.h"
#include "common/config/job_flags.h"
#include "common/config/process_flags.h"
#include "common/files/run_directory.h"
#include "worker/recipes.h"

namespace gradwire {

int TrainCommand(Arguments arguments) {
  const Command command{"gradwire train",
                        "Starts a job's servers and workers on this host, shows its progress and\n"
                        "prints the result.",
                        {JobFlags(), {"Launcher flags", {"run_dir", "progress", "start_timeout"}}}};
  if (!ParseFlags(command, arguments)) return 0;
  ProcessOptions options = ProcessOptionsFromFlags();
  const JobConfig job = WithDefaults(JobFromFlags());
  if (options.run_dir.empty()) options.run_dir = RunDirectory::NewPath();
  RunDirectory::RequireUnused(options.run_dir);

  if (job.mode() != "single") return LaunchJob(job, options);
  TrainInThisProcess(job, options);
  return 0;
}

}  // namespace gradwire
