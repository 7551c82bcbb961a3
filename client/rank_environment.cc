#include "client/rank_environment.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/job/limits.h"

namespace gradwire {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

double NumberVariable(const char* name, double unset, double least, double most) {
  const std::string text = Variable(name);
  if (text.empty()) return unset;
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (*end == 0 && value >= least && value <= most) return value;
  throw InputError(
      "{} is '{}', not a number from {} to {}; unset it, or start the program with gradwire run",
      name, Printable(text), least, most);
}

// Each would be rank 0 of 1, and train a model of its own. python/gradwire/client/job.py has the
// same rule, since rank() loads no native code.
void RefuseOtherLaunchers() {
  const auto several = [](const char* name) {
    return std::strtol(Variable(name).c_str(), nullptr, 10) > 1;
  };
  const char* launcher = nullptr;
  // An interactive shell has the variables of its step, but is its only task.
  if (several("SLURM_STEP_NUM_TASKS") && Variable("SLURM_PTY_PORT").empty()) launcher = "srun";
  if (several("OMPI_COMM_WORLD_SIZE") || several("PMI_SIZE")) launcher = "mpirun";
  if (several("WORLD_SIZE") && !Variable("RANK").empty()) launcher = "torchrun";
  if (launcher == nullptr) return;
  throw InputError(
      "{} has started several copies of this program, and each would train alone; start it with "
      "gradwire run --workers N -- COMMAND, or set GRADWIRE_RANK=0 if they are separate jobs",
      launcher);
}

}  // namespace

RankEnvironment RankEnvironment::FromEnvironment() {
  RankEnvironment here;
  if (Variable("GRADWIRE_RANK").empty()) {
    RefuseOtherLaunchers();
    return here;
  }
  here.size = static_cast<int>(NumberVariable("GRADWIRE_SIZE", 1, 1, kMaxWorkers));
  here.rank = static_cast<int>(NumberVariable("GRADWIRE_RANK", 0, 0, here.size - 1));
  here.local_rank = static_cast<int>(NumberVariable("GRADWIRE_LOCAL_RANK", 0, 0, here.rank));
  if (const std::string hosts = Variable("GRADWIRE_PS_HOSTS"); !hosts.empty())
    here.shards = ParseAddresses(hosts);
  here.credentials = {.token = Variable(kTokenVariable)};
  if (const std::string encrypt = Variable("GRADWIRE_ENCRYPT"); !encrypt.empty())
    here.credentials.encrypt = encrypt != "0";
  if (Variable("GRADWIRE_TRANSPORT") == "tcp") here.transport = "tcp";
  if (const std::string form = Variable("GRADWIRE_COMPRESS"); !form.empty()) here.compress = form;
  here.topk = NumberVariable("GRADWIRE_TOPK", here.topk, 0, 1);
  here.timeout = NumberVariable("GRADWIRE_TIMEOUT", here.timeout, 1, 86'400);
  // A wrapper may have closed it, and the number may since name a file of the program's.
  const auto events = static_cast<int>(NumberVariable("GRADWIRE_EVENTS_FD", -1, 3, 1 << 20));
  if (struct stat status{}; fstat(events, &status) == 0 && S_ISFIFO(status.st_mode))
    here.events = events;
  return here;
}

void RankEnvironment::Tell(const char* event, const std::map<std::string, double>& numbers,
                           const std::map<std::string, double>& metrics) const {
  if (events < 0) return;
  nlohmann::json json = {{"event", event}};
  for (const auto& [name, number] : numbers)
    json[name] = number == std::floor(number) ? nlohmann::json(std::llround(number))
                                              : nlohmann::json(number);
  if (!metrics.empty()) json["metrics"] = metrics;
  const std::string line =
      json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
  for (size_t done = 0; done < line.size();) {
    const ssize_t written = write(events, &line[done], line.size() - done);
    if (written < 0 && errno != EINTR) return;
    done += std::max<ssize_t>(written, 0);
  }
}

}  // namespace gradwire
