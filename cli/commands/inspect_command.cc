// gradwire inspect: what python/ needs to know of `gradwire train`, as JSON. Not for users.
//   inspect flags          every flag's name, type, help and whether it is a setting of the job
//   inspect job FLAGS...   checks the flags and prints the job with its defaults and its hosts
//   inspect data FLAGS...  opens the data: the job's steps, its files, and notes on the data
//   inspect unused FLAGS...  the flags given that this job's optimizer and schedule would ignore
//   inspect given FLAGS...  the names of the settings that the flags and their --config file give
//   inspect trained_on RUN FLAGS...  whether this job has the training examples that the run had
//   inspect program_flags  as `flags`, of `gradwire run`
//   inspect program FLAGS... -- COMMAND...  as `job`, of `gradwire run`, which has few defaults
#include <unistd.h>

#include <fmt/format.h>
#include <gflags/gflags.h>
#include <google/protobuf/text_format.h>
#include <nlohmann/json.hpp>

#include "cli/commands/commands.h"
#include "cli/commands/run_command.h"
#include "cli/launch/job_layout.h"
#include "common/base/console.h"
#include "common/base/text.h"
#include "common/config/job_flags.h"
#include "common/config/job_settings.h"
#include "common/wire/conversions.h"
#include "data/open_data.h"
#include "optim/settings.h"
#include "setup/recipes.h"
#include "setup/run_schema.h"
#include "setup/trained_model.h"
#include "setup/workload.h"

namespace gradwire {
namespace {

using Inspection = nlohmann::ordered_json;

Command InspectedCommand() {
  return {"gradwire train",
          "",
          {JobFlags(), ClusterFlagGroup(), {"Launcher flags", {"encrypt", "start_timeout"}}}};
}

Inspection InspectFlags(bool of_program) {
  std::vector<FlagGroup> groups = InspectedCommand().flags;
  if (of_program)
    groups.push_back({"Program flags", {"set", "export", "gpus_per_worker", "framework"}});
  Inspection flags = Inspection::array();
  for (const FlagGroup& group : groups) {
    for (const std::string& name : group.names) {
      const gflags::CommandLineFlagInfo flag = gflags::GetCommandLineFlagInfoOrDie(name.c_str());
      flags.push_back({{"name", name},
                       {"type", flag.type},
                       {"help", flag.description},
                       {"group", group.HeadingOf(name)},
                       {"of_job", JobConfig::descriptor()->FindFieldByName(name) != nullptr}});
    }
  }
  return flags;
}

void AddHosts(const ClusterConfig& cluster, int workers, const ProcessOptions& options,
              Inspection& settings) {
  std::vector<std::string> hosts;
  for (int rank = 0; rank < std::max(1, workers) && !cluster.hosts.empty(); ++rank) {
    hosts.push_back(cluster.hosts[HostOfWorker(cluster, rank)]);
  }
  if (!hosts.empty()) settings["hosts"] = fmt::format("{}", fmt::join(hosts, ","));
  if (!cluster.interface.empty()) settings["interface"] = cluster.interface;
  if (FlagGiven("encrypt"))
    settings["encrypt"] = options.credentials.encrypt == true ? "true" : "false";
}

// Two jobs that print alike are the same job, from whatever folder they were asked for.
Inspection InspectJob() {
  using std::filesystem::absolute;
  const ProcessOptions options = ProcessOptionsFromFlags();
  ClusterConfig cluster = ReadCluster(ClusterFlagsGiven());
  const JobConfig job = WithDefaults(WithWorkersFor(cluster, JobFromFlags()));

  Inspection settings;
  for (const std::string& argument : ToArguments(job)) {
    const size_t equals = argument.find('=');
    const std::string name = argument.substr(2, equals - 2);
    const std::string value = argument.substr(equals + 1);
    const bool path =
        name == "data" ? !IsBuiltInData(value) : name == "test_data" || name == "init_weights";
    if (!value.empty()) settings[name] = path ? weakly_canonical(absolute(value)).string() : value;
  }
  if (const std::optional<DefaultLength> length = DefaultLengthOf(job)) {
    settings["epochs"] = std::to_string(length->epochs);
    settings["min_steps"] = std::to_string(length->min_steps);
  }
  AddHosts(cluster, job.workers(), options, settings);
  return settings;
}

Inspection InspectProgram(const ProgramJob& job) {
  Inspection settings;
  for (const std::string& argument : ToArguments(job.flags)) {
    const size_t equals = argument.find('=');
    settings[argument.substr(2, equals - 2)] = argument.substr(equals + 1);
  }
  settings["workers"] = std::to_string(job.workers);
  if (job.framework.has_name()) settings["framework"] = job.framework.name();
  if (job.gpus_per_worker > 0) settings["gpus_per_worker"] = std::to_string(job.gpus_per_worker);
  AddHosts(job.cluster, job.workers, job.options, settings);
  return settings;
}

Inspection InspectUnused() {
  JobConfig asked = JobFromFlags();
  // The model may choose the optimizer and the schedule, and WithDefaults() refuses what they
  // ignore.
  JobConfig bare = asked;
  ClearSettings(bare, SettingsThatTune(JobFlag::OPTIMIZER));
  ClearSettings(bare, SettingsThatTune(JobFlag::SCHEDULE));
  const JobConfig job = WithDefaults(WithWorkersFor(ReadCluster(ClusterFlagsGiven()), bare));
  asked.set_optimizer(job.optimizer());
  asked.set_lr_schedule(job.lr_schedule());
  std::vector<std::string> unused = UnusedSettings(asked);
  std::erase_if(unused, [](const std::string& flag) { return !FlagGiven(flag); });
  return unused;
}

JobConfig RequestedJob() {
  return WithDefaults(WithWorkersFor(ReadCluster(ClusterFlagsGiven()), JobFromFlags()));
}

Inspection InspectData() {
  JobConfig job = RequestedJob();
  const JobNeeds needs = FindJobNeeds(job);
  for (const std::filesystem::path& file : needs.init_weights) {
    if (access(file.c_str(), R_OK) == 0) continue;
    throw InputError("cannot read {} ({}); check --init_weights", Printable(file.string()),
                     ErrnoText(errno));
  }
  return {{"steps", PlanOf(needs.spec).steps},
          {"notes", needs.notes},
          {"files",
           {{"train_files", needs.data},
            {"test_files", needs.test_data},
            {"init_weights", needs.init_weights}}}};
}

// Fingerprints differ between versions of the readers, so the data is read by the run's rules too.
Inspection InspectTrainedOn(const std::filesystem::path& run) {
  const DataSchema schema = ReadSchemaOfRun(run);
  wire::JobSpec job;
  *job.mutable_config() = RequestedJob();
  google::protobuf::TextFormat::PrintToString(schema, job.mutable_data_schema());
  const DataSplits as_then = OpenJobData(job, LocalFiles());
  return as_then.train->fingerprint() == schema.trained_on() &&
         HoldSameExamples(*as_then.train, *OpenJobData(job.config(), ProcessOptions()).train);
}

Inspection InspectGiven() {
  std::vector<std::string> names;
  for (const std::string& argument : ToArguments(JobFromFlags()))
    names.push_back(argument.substr(2, argument.find('=') - 2));
  return names;
}

int PrintInspection(const Inspection& answer) {
  PrintResult(answer.dump(2, ' ', false, Inspection::error_handler_t::replace) + "\n");
  return 0;
}

}  // namespace

int InspectCommand(Arguments arguments) {
  const std::string what = arguments.empty() ? "" : arguments[0];
  if (what == "program_flags") return PrintInspection(InspectFlags(true));
  if (what == "program") {
    const std::optional<ProgramJob> job = ProgramJobFrom(arguments.subspan(1));
    return job ? PrintInspection(InspectProgram(*job)) : 0;
  }
  if (what == "trained_on" && arguments.size() > 1) {
    if (!ParseFlags(InspectedCommand(), arguments.subspan(2))) return 0;
    return PrintInspection(InspectTrainedOn(arguments[1]));
  }
  if (what != "flags" && what != "job" && what != "data" && what != "unused" && what != "given") {
    throw InputError("gradwire inspect is for gradwire's own use; see gradwire --help");
  }
  if (!ParseFlags(InspectedCommand(), arguments.subspan(1))) return 0;
  const Inspection answer = what == "flags"    ? InspectFlags(false)
                            : what == "unused" ? InspectUnused()
                            : what == "given"  ? InspectGiven()
                            : what == "data"   ? InspectData()
                                               : InspectJob();
  return PrintInspection(answer);
}

}  // namespace gradwire
