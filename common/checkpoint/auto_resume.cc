#include "common/checkpoint/auto_resume.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include <google/protobuf/util/message_differencer.h>

#include "common/base/console.h"
#include "common/checkpoint/newer_state.h"
#include "common/checkpoint/resume.h"
#include "common/config/job_config.h"
#include "common/config/job_flag_topics.h"
#include "common/files/run_directory.h"

namespace gradwire {
namespace {

// They say where and how safely a job runs, which may differ each time that a scheduler starts it.
std::set<std::string> PlacementSettings() {
  std::set<std::string> names = {"workers"};
  for (const FlagGroup& topic : JobFlagTopics()) {
    if (topic.title == "Parallelism" || topic.title == "Faults and checkpoints")
      names.insert(topic.names.begin(), topic.names.end());
  }
  return names;
}

// A run records paths as absolute ones, and a run that is given for its weights as that file.
bool IsRecordedAs(const std::filesystem::path& path, const std::filesystem::path& recorded) {
  if (path.empty() || !recorded.is_absolute()) return false;
  const std::filesystem::path given = weakly_canonical(absolute(path) / "");
  return given == weakly_canonical(recorded / "") ||
         weakly_canonical(RunDirectory(given).model()) == weakly_canonical(recorded);
}

// The names of those in `asked` that `job`, which has them, does not share with `earlier`.
std::vector<std::string> SettingsAskedAnew(const JobConfig& asked, const JobConfig& job,
                                           const JobConfig& earlier) {
  using google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& settings = *JobConfig::GetReflection();
  const std::set<std::string> placement = PlacementSettings();
  std::vector<const FieldDescriptor*> fields;
  settings.ListFields(asked, &fields);
  std::vector<std::string> names;
  for (const FieldDescriptor* field : fields) {
    google::protobuf::util::MessageDifferencer comparer;
    comparer.set_message_field_comparison(google::protobuf::util::MessageDifferencer::EQUIVALENT);
    const bool same =
        comparer.CompareWithFields(job, earlier, {field}, {field}) ||
        (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING && !field->is_repeated() &&
         IsRecordedAs(settings.GetString(job, field), settings.GetString(earlier, field)));
    if (!same && !placement.contains(field->name())) names.push_back(field->name());
  }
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
