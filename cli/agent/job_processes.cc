#include "cli/agent/job_processes.h"

#include <cstdlib>
#include <tuple>

#include <fmt/core.h>

#include "common/base/text.h"

namespace gradwire {
namespace {

constexpr int kListenerDescriptor = 3;
constexpr int kLauncherDescriptor = 4;

}  // namespace

int JobProcesses::Listen(const Address& address) {
  return PortOf(listeners_.emplace_back(ListenOn(address)));
}

void JobProcesses::Spawn(const agent::Spawn& spawn, const std::filesystem::path& run_dir) {
  ChildProcess::Options child{
      .command = options_.loader,
      .environment = {spawn.environment().begin(), spawn.environment().end()}};
  child.command.push_back(options_.programs / spawn.program());
  child.command.insert(child.command.end(), spawn.arguments().begin(), spawn.arguments().end());
  child.command.push_back("--run_dir=" + run_dir.string());
  // By default OpenMP's idle threads spin for milliseconds, on cores that the ps or another job
  // needs.
  if (std::getenv("OMP_WAIT_POLICY") == nullptr && std::getenv("GOMP_SPINCOUNT") == nullptr) {
    child.environment["GOMP_SPINCOUNT"] = "3000";
  }

  FileDescriptor listener;
  if (spawn.takes_listener()) {
    listener = std::move(listeners_.front());
    listeners_.pop_front();
    child.command.push_back(fmt::format("--listen_fd={}", kListenerDescriptor));
    child.descriptors[kListenerDescriptor] = listener.get();
  }
  Pipe lifeline;
  if (spawn.lead()) {
    child.command.push_back(fmt::format("--launcher_fd={}", kLauncherDescriptor));
    child.descriptors[kLauncherDescriptor] = lifeline.read_end.get();
    child.signal_if_orphaned = SIGTERM;  // so that it writes the summary
    to_lead_ = std::move(lifeline.write_end);
  }
  Pipe out;
  Pipe err;
  if (!spawn.lead() || options_.relay_lead) {
    child.descriptors[STDOUT_FILENO] = (spawn.lead() ? out : err).write_end.get();
    child.descriptors[STDERR_FILENO] = err.write_end.get();
  }
  children_.push_back({spawn.name(), spawn.lead(), ChildProcess(child),
                       spawn.lead() ? std::move(out.read_end) : FileDescriptor(),
                       std::move(err.read_end)});
}

void JobProcesses::StopLead(const wire::Abort& reason) {
  const std::string line = fmt::format("{} {}\n", reason.exit_status(), reason.reason());
  // It fails only if the lead has gone already.
  std::ignore = write(to_lead_.get(), line.data(), line.size());
}

void JobProcesses::SignalAll(int signal) {
  for (Child& child : children_) child.process.Signal(signal);
}

void JobProcesses::Poll(const std::function<void(const agent::Event&)>& send) {
  children_.remove_if([&](Child& child) {
    // Before its output is read, so that none of that comes after its exit.
    const std::optional<ChildProcess::Exit> exit = child.process.Poll();
    agent::Event event;
    if (const std::string text = ReadAvailable(child.err); !text.empty()) {
      child.last_words = text;
      event.set_lead_stderr(text);
      if (child.lead) send(event);
    }
    if (const std::string text = ReadAvailable(child.out); !text.empty()) {
      event.set_lead_stdout(text);
      send(event);
    }
    if (!exit) return false;
    agent::Exited& exited = *event.mutable_exited();
    exited.set_name(child.name);
    exited.set_pid(child.process.pid());
    exited.set_status(exit->status);
    exited.set_signal(exit->signal);
    exited.set_last_line(LastLine(child.last_words));
    send(event);
    return true;
  });
}

}  // namespace gradwire
