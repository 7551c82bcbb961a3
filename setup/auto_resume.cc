#include "setup/auto_resume.h"

#include <algorithm>
#include <string>
#include <vector>

#include "common/base/console.h"
#include "common/checkpoint/resume.h"
#include "common/config/job_config.h"
#include "common/config/job_settings.h"
#include "common/files/run_directory.h"
#include "setup/newer_state.h"

namespace gradwire {
namespace {

// A run records absolute paths, and records a run directory given for weights as its model file.
bool IsRecordedAs(const std::filesystem::path& path, const std::filesystem::path& recorded) {
  if (path.empty() || !recorded.is_absolute()) return false;
  const std::filesystem::path given = weakly_canonical(absolute(path) / "");
  return given == weakly_canonical(recorded / "") ||
         weakly_canonical(RunDirectory(given).model()) == weakly_canonical(recorded);
}

// The settings in `asked` that give `job` another value than `earlier` had. Those of placement do
// not count, as they may differ each time that a scheduler starts the job.
std::vector<std::string> SettingsAskedAnew(const JobConfig& asked, const JobConfig& job,
                                           const JobConfig& earlier) {
  std::vector<std::string> names = SettingsOf(asked);
  std::erase_if(names, [&](const std::string& name) {
    const std::string now = SettingText(job, name);
    const std::string before = SettingText(earlier, name);
    return now == before || IsRecordedAs(now, before) ||
           FlagOf(name).on_resume() == JobFlag::PLACEMENT;
  });
  return names;
}

}  // namespace

bool ResolveAutoResume(const JobConfig& asked, ProcessOptions& options) {
  if (!options.auto_resume) return true;
  if (options.run_dir.empty())
    throw InputError("--auto_resume needs the job's folder; give it with --run_dir");
  const RunDirectory run(options.run_dir);
  if (std::error_code unreadable; !exists(run.config(), unreadable)) return true;
  if (is_empty(run.config())) {  // a job was killed in the moment of claiming the folder
    const RunLock lock(run);
    remove(run.config());
    return true;
  }
  options.resume = true;
  if (!HasCompleted(run) || !exists(run.model())) return true;

  const std::vector<std::string> changed =
      SettingsAskedAnew(asked, ResumedJob(asked, run.path()), ReadJobOfRun(run.config()));
  const auto sets_length = [](const std::string& name) {
    return name == "steps" || name == "epochs" || name == "early_stopping";
  };
  if (std::ranges::any_of(changed, sets_length)) return true;
  if (!changed.empty()) {
    throw InputError(
        "the job in {} has completed with another --{}; choose another --run_dir, or train it "
        "further with more --steps or --epochs",
        run.path().string(), changed.front());
  }
  Say(fmt::format("The job in {} has completed already", run.path().string()));
  return false;
}

}  // namespace gradwire
