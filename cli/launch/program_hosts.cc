#include "cli/launch/program_hosts.h"

#include <algorithm>
#include <chrono>
#include <sstream>
#include <thread>

#include <fmt/format.h>

#include "cli/agent/program_processes.h"
#include "cli/cluster/server_address.h"
#include "cli/launch/job_layout.h"
#include "cli/launch/resources.h"
#include "common/base/console.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "common/config/job_config.h"

namespace gradwire {
namespace {

constexpr const char* kGpuVariable = "CUDA_VISIBLE_DEVICES";
constexpr const char* kThreadVariable = "OMP_NUM_THREADS";

std::string CommaList(const std::vector<Address>& addresses) {
  std::vector<std::string> texts(addresses.size());
  std::ranges::transform(addresses, texts.begin(), &Address::ToString);
  return fmt::format("{}", fmt::join(texts, ","));
}

// CUDA reads no further than an entry that is neither an index nor a UUID, such as -1 or Slurm's
// NoDevFiles. An entry that comes twice is still one GPU.
std::vector<std::string> VisibleGpus(const std::string& variable) {
  std::vector<std::string> gpus;
  std::istringstream listed(variable);
  for (std::string gpu; std::getline(listed >> std::ws, gpu, ',');) {
    const bool is_index = !gpu.empty() && gpu[0] >= '0' && gpu[0] <= '9';
    if (!is_index && !gpu.starts_with("GPU-") && !gpu.starts_with("MIG-")) break;
    if (std::ranges::count(gpus, gpu) == 0) gpus.push_back(gpu);
  }
  return gpus;
}

}  // namespace

ProgramHosts::ProgramHosts(const ProgramJob& job)
    : job_(job), places_(job.workers), programs_(job.workers + job.servers) {
  Reach();
  ranks_on_.resize(size());
  for (int rank = 0; rank < job.workers; ++rank) ranks_on_[HostOf(rank)].push_back(rank);
  OpenPorts();
  for (int host = 0; host < size(); ++host) PlanRanksOn(host);
  for (int shard = 0; shard < job.servers; ++shard) {
    agent::Program& server = programs_[job.workers + shard];
    server.set_id(job.workers + shard);
    server.set_port(ps_hosts_[shard].port);
    server.add_command("gradwire-ps");
    server.add_command("--program");
    server.add_command("--ps_hosts=" + CommaList(ps_hosts_));
    server.add_command(fmt::format("--task_index={}", shard));
    server.add_command(fmt::format("--workers={}", job.workers));
    if (const std::optional<bool> encrypt = job.options.credentials.encrypt)
      server.add_command(fmt::format("--encrypt={}", *encrypt));
    (*server.mutable_environment())[kTokenVariable] = job.options.credentials.token;
  }
}

std::string ProgramHosts::NameOf(int host) const {
  return hosts_[host]->name().empty() ? HostName() : hosts_[host]->name();
}

int ProgramHosts::HostOf(int id) const {
  return job_.IsServer(id) ? (id - job_.workers) % size() : HostOfWorker(job_.cluster, id);
}

void ProgramHosts::Reach() {
  constexpr double kSecondsBetweenCalls = 2;
  const std::vector<std::string> destinations =
      job_.cluster.hosts.empty() ? std::vector<std::string>{""} : job_.cluster.hosts;
  const auto call = [&](const std::string& destination) {
    return std::make_unique<HostLine>(destination, job_.cluster.ssh_config, "", [](Host&) {});
  };
  for (const std::string& destination : destinations) lines_.push_back(call(destination));
  const double patience = job_.framework.wait_for_hosts_seconds();
  WaitTimer timer;
  for (size_t host = 0; host < lines_.size(); ++host) {
    bool complained = false;
    for (PeriodicTimer calls(kSecondsBetweenCalls); !lines_[host]->host();
         std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
      const std::optional<Error> failure = lines_[host]->failure();
      if (failure && timer.Waited() >= patience) throw Error(*failure);
      if (timer.Waited() > patience + job_.options.start_timeout) {
        throw JobError(
            "{} was not ready within {:g} s; check it with gradwire doctor, or raise "
            "--start_timeout",
            destinations[host], job_.options.start_timeout);
      }
      if (!failure || !calls.Due()) continue;
      if (!std::exchange(complained, true))
        Say(fmt::format("Will keep trying for {:g} s: {}", patience, failure->what()));
      lines_[host] = call(destinations[host]);
    }
    hosts_.push_back(lines_[host]->host());
  }
}

void ProgramHosts::OpenPorts() {
  Cluster cluster(hosts_);
  TemplateValues shared{.size = job_.workers,
                        .workers = std::vector<std::string>(job_.workers),
                        .run_name = job_.options.run_dir.filename()};
  ps_hosts_.resize(job_.servers);
  for (int host = 0; host < size(); ++host) {
    const std::vector<int>& ranks = ranks_on_[host];
    // Another framework's ranks listen themselves.
    const bool ranks_listen = job_.framework.has_name() && !ranks.empty();
    agent::Facts::Interface interface;
    if (host < job_.servers || ranks_listen) {
      interface = ChooseServerAddress(cluster, host, job_.cluster.interface,
                                      host < job_.servers ? job_.cluster.PortOf(host) : 0)
                      .interface;
    }
    agent::Request request;
    for (int shard = host; shard < job_.servers; shard += size()) {
      request.mutable_listen()->set_address(interface.address());
      request.mutable_listen()->set_port(job_.cluster.PortOf(shard));
      ps_hosts_[shard] = {interface.address(), cluster[host].Ask(request).port()};
    }
    agent::Reply free;
    if (ranks_listen) {
      request.mutable_free_ports()->set_address(interface.address());
      request.mutable_free_ports()->set_count(static_cast<int>(ranks.size()) + 1);
      free = cluster[host].Ask(request);
    }
    for (int local = 0; local < std::ssize(ranks); ++local) {
      TemplateValues& place = places_[ranks[local]];
      place = {.rank = ranks[local],
               .local_rank = local,
               .local_size = static_cast<int>(ranks.size()),
               .host_rank = shared.host_count,
               .address = interface.address(),
               .port = ranks_listen ? free.ports(local + 1) : 0,
               .interface = interface.name()};
      shared.workers[place.rank] = Address{place.address, place.port}.ToString();
      if (place.rank == 0 && ranks_listen) shared.master_port = free.ports(0);
    }
    shared.host_count += ranks.empty() ? 0 : 1;
  }
  for (TemplateValues& place : places_) {
    place.size = shared.size;
    place.host_count = shared.host_count;
    place.master_address = places_[0].address;
    place.master_port = shared.master_port;
    place.workers = shared.workers;
    place.run_name = shared.run_name;
  }
}

agent::Program ProgramHosts::PlanRank(int rank) const {
  const TemplateValues& place = places_[rank];
  agent::Program program;
  program.set_id(rank);
  program.set_grace_seconds(job_.GraceSeconds());
  for (const std::string& word : FrameworkCommand(job_.framework, job_.command, place))
    program.add_command(word);
  std::error_code gone;
  program.set_folder(std::filesystem::current_path(gone));
  // Of a build folder, and of an installed copy. A wheel has the package in its own environment.
  program.add_python_folders(ProgramFolder().parent_path() / "site");
  program.add_python_folders(ResourceFolder("python"));
  // They may be left from a job that this one was started in.
  program.add_unset("GRADWIRE_PS_HOSTS");
  program.add_unset("GRADWIRE_ENCRYPT");

  auto& variables = *program.mutable_environment();
  variables["PYTHONUNBUFFERED"] = "1";
  for (const Framework::Variable& variable : job_.framework.environment())
    variables[variable.name()] = FillTemplate(variable.value(), place);
  for (const auto& [name, value] : job_.passed_variables) variables[name] = value;
  variables["GRADWIRE_RANK"] = std::to_string(rank);
  variables["GRADWIRE_SIZE"] = std::to_string(job_.workers);
  variables["GRADWIRE_LOCAL_RANK"] = std::to_string(place.local_rank);
  variables["GRADWIRE_LOCAL_SIZE"] = std::to_string(place.local_size);
  if (!ps_hosts_.empty()) variables["GRADWIRE_PS_HOSTS"] = CommaList(ps_hosts_);
  variables[kTokenVariable] = job_.options.credentials.token;
  if (const std::optional<bool> encrypt = job_.options.credentials.encrypt)
    variables["GRADWIRE_ENCRYPT"] = *encrypt ? "1" : "0";
  const JobConfig& flags = job_.flags;
  variables["GRADWIRE_TRANSPORT"] = flags.has_transport() ? flags.transport() : "auto";
  variables["GRADWIRE_TIMEOUT"] = fmt::format("{:g}", job_.StallTimeout());
  variables["GRADWIRE_CONFIG"] = job_.config_json;
  variables["GRADWIRE_EVENTS_FD"] = std::to_string(kProgramDescriptor);
  return program;
}

void ProgramHosts::PlanRanksOn(int host) {
  const std::vector<int>& ranks = ranks_on_[host];
  if (ranks.empty()) return;
  const auto count = static_cast<int>(ranks.size());
  for (const int rank : ranks) programs_[rank] = PlanRank(rank);
  const agent::Survey survey = Survey(host, programs_[ranks[0]]);
  RequireMemory(host);
  const std::vector<std::string> gpus = GpusOf(host, survey);
  const int share = job_.gpus_per_worker > 0 ? job_.gpus_per_worker
                                             : std::max(1, static_cast<int>(gpus.size()) / count);
  const int threads = job_.flags.has_threads() ? job_.flags.threads()
                                               : std::max(1, hosts_[host]->facts().cores() / count);
  for (int local = 0; local < count; ++local) {
    auto& variables = *programs_[ranks[local]].mutable_environment();
    if (job_.flags.has_threads() || survey.variables().count(kThreadVariable) == 0)
      variables[kThreadVariable] = std::to_string(threads);
    if (gpus.empty()) continue;
    const bool all = job_.framework.shares_gpus();
    const size_t first = all ? 0 : static_cast<size_t>(local) * share % gpus.size();
    const auto own = std::span(gpus).subspan(
        first, all ? std::min(gpus.size(), static_cast<size_t>(count) * share) : share);
    variables[kGpuVariable] = fmt::format("{}", fmt::join(own, ","));
  }
}

agent::Survey ProgramHosts::Survey(int host, agent::Program program) const {
  agent::Request request;
  *request.mutable_survey() = std::move(program);
  agent::Survey survey = hosts_[host]->Ask(request).survey();
  if (survey.obstacle().empty()) return survey;
  const bool local = hosts_[host]->local();
  throw InputError("cannot run '{}'{}, as {}; {}", Printable(request.survey().command(0)),
                   local ? "" : " on " + NameOf(host), survey.obstacle(),
                   survey.obstacle().ends_with("executable")
                       ? "chmod +x it, or put its interpreter before it"
                   : local ? "check its spelling, or give its path"
                           : "put it on every host, and give its path or -x PATH");
}

void ProgramHosts::RequireMemory(int host) const {
  const auto ranks = std::ssize(ranks_on_[host]);
  const auto megabytes = static_cast<int64_t>(hosts_[host]->facts().memory_bytes() >> 20);
  if (job_.framework.memory_mb_per_worker() * ranks <= megabytes) return;
  throw InputError(
      "{} has {} MB of memory, and {} wants {} MB for each of {} there; use fewer workers or more "
      "hosts",
      NameOf(host), WithCommas(megabytes), job_.framework.name(),
      WithCommas(job_.framework.memory_mb_per_worker()), Counted(ranks, "worker"));
}

// Empty if the job asks for none.
std::vector<std::string> ProgramHosts::GpusOf(int host, const agent::Survey& survey) const {
  if (job_.gpus_per_worker == 0 && !UsesDevice(job_.flags, "cuda")) return {};
  std::vector<std::string> gpus;
  agent::Request request;
  if (survey.variables().count(kGpuVariable) != 0) {
    gpus = VisibleGpus(survey.variables().at(kGpuVariable));
  } else {
    // A container may be allowed fewer than the driver lists, so CUDA's own count comes first.
    request.set_list_devices("cuda");
    const int found = hosts_[host]->Ask(request).devices().devices_size();
    gpus.resize(found > 0 ? found : hosts_[host]->facts().gpus_size());
    for (size_t gpu = 0; gpu < gpus.size(); ++gpu) gpus[gpu] = std::to_string(gpu);
  }
  const int64_t needed = std::max<int64_t>(1, job_.gpus_per_worker * std::ssize(ranks_on_[host]));
  if (std::ssize(gpus) < needed) {
    throw InputError(
        "{} has {}, and the job needs {} there; ask for fewer, or check nvidia-smi and {}",
        NameOf(host), Counted(std::ssize(gpus), "GPU"), needed, kGpuVariable);
  }
  request.mutable_watch_gpus();
  ErrorFrom([&] { hosts_[host]->Ask(request); });  // without NVML the job only goes unwatched
  return gpus;
}

}  // namespace gradwire
