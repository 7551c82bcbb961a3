#include "cli/agent/job_processes.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <tuple>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "common/base/launcher_note.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "common/files/run_directory.h"

namespace gradwire {
namespace {

constexpr int kListenerDescriptor = 3;
constexpr int kLauncherDescriptor = 4;

std::array<FileDescriptor, 2> MakeSocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw JobError("cannot make a socket ({}); raise the limit with ulimit -n", ErrnoText(errno));
  }
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

}  // namespace

int JobProcesses::Listen(const Address& address) {
  FileDescriptor listener = ListenOn(address);
  const int port = PortOf(listener);
  listeners_[port] = std::move(listener);
  return port;
}

void JobProcesses::Spawn(const agent::Spawn& spawn) {
  ChildProcess::Options child{
      .command = options_.loader,
      .environment = {spawn.environment().begin(), spawn.environment().end()}};
  child.command.push_back(options_.programs / spawn.program());
  child.command.insert(child.command.end(), spawn.arguments().begin(), spawn.arguments().end());
  child.command.push_back("--run_dir=" + run_dir_.string());
  // By default OpenMP's idle threads spin for milliseconds, on cores that the ps or another job
  // needs.
  if (std::getenv("OMP_WAIT_POLICY") == nullptr && std::getenv("GOMP_SPINCOUNT") == nullptr) {
    child.environment["GOMP_SPINCOUNT"] = "3000";
  }

  if (spawn.port() != 0) {
    child.command.push_back(fmt::format("--listen_fd={}", kListenerDescriptor));
    child.descriptors[kListenerDescriptor] = listeners_.at(spawn.port()).get();
  }
  std::array<FileDescriptor, 2> lifeline;
  if (spawn.lead()) {
    lifeline = MakeSocketPair();
    child.command.push_back(fmt::format("--launcher_fd={}", kLauncherDescriptor));
    child.descriptors[kLauncherDescriptor] = lifeline[1].get();
    // The socket's end makes it stop and write the summary, if it is awake to see that.
    child.signal_if_orphaned = SIGCONT;
  }
  Pipe out;
  Pipe err;
  if (!spawn.lead() || options_.relay_lead) {
    child.descriptors[STDOUT_FILENO] = (spawn.lead() ? out : err).write_end.get();
    child.descriptors[STDERR_FILENO] = err.write_end.get();
  }
  children_.push_back({spawn, ChildProcess(child),
                       spawn.lead() ? std::move(out.read_end) : FileDescriptor(),
                       std::move(err.read_end), std::move(lifeline[0])});
}

void JobProcesses::StopLead(const wire::Abort& reason) {
  const std::string line = fmt::format("{} {}\n", reason.exit_status(), reason.reason());
  for (const Child& child : children_) {
    // It fails only if the lead has gone already.
    if (child.spawn.lead()) std::ignore = write(child.notes.get(), line.data(), line.size());
  }
}

void JobProcesses::SignalAll(int signal) {
  suspended_ = signal == SIGSTOP;
  for (Child& child : children_) {
    child.process.Signal(signal);
    child.silence.Restart();
  }
}

void JobProcesses::GiveUp(pid_t pid) {
  for (Child& child : children_) {
    if (child.process.pid() == pid) Kill(child, agent::Exited::GIVEN_UP);
  }
}

void JobProcesses::Kill(Child& child, agent::Exited::Killer why) {
  if (child.process.Poll() || child.killer != agent::Exited::UNKNOWN) return;
  child.killer = why;
  child.process.Signal(SIGKILL);
}

// Judged here and not by the launcher, to which a cut link would look the same.
void JobProcesses::KillIfFrozen(Child& child) const {
  if (child.spawn.frozen_after() == 0) return;
  if (suspended_ || !(child.owes_notes || child.process.Suspended())) child.silence.Restart();
  if (child.silence.Waited() > child.spawn.frozen_after()) Kill(child, agent::Exited::FROZEN);
}

void JobProcesses::RelayNotes(Child& child, const Sink& send) {
  std::string& bytes = child.unfinished_note += ReadAvailable(child.notes);
  for (LauncherNote note; bytes.size() >= sizeof note; bytes.erase(0, sizeof note)) {
    std::memcpy(&note, bytes.data(), sizeof note);
    agent::Event event;
    event.mutable_lead_note()->set_kind(note.kind);
    event.mutable_lead_note()->set_rank(note.rank);
    event.mutable_lead_note()->set_pid(note.pid);
    if (note.kind == LauncherNote::kAlive) child.owes_notes = true;
    if (note.kind == LauncherNote::kBusy) child.owes_notes = false;
    child.has_sent_notes = true;
    child.silence.Restart();
    send(event);
  }
}

agent::Exited JobProcesses::Describe(const Child& child, ChildProcess::Exit exit) const {
  agent::Exited exited;
  exited.set_name(child.spawn.name());
  exited.set_pid(child.process.pid());
  exited.set_status(exit.status);
  exited.set_signal(exit.signal);
  exited.set_last_line(LastLine(child.last_words));
  if (exit.signal == SIGKILL) {
    const bool by_kernel = child.killer == agent::Exited::UNKNOWN && oom_.HasJustKilled();
    exited.set_killer(by_kernel ? agent::Exited::OUT_OF_MEMORY : child.killer);
  }
  if (!child.spawn.lead()) return exited;

  const RunDirectory run(run_dir_);
  ErrorFrom([&] {
    // Killed between making the file and writing it, it has left a claim that nobody can resume.
    if (exit.signal != 0 && is_empty(run.config())) remove(run.config());
    exited.set_claimed_run(exists(run.config()));
    // It removes an earlier summary before its first note.
    if (!child.has_sent_notes || !exists(run.summary())) return;
    const nlohmann::json summary = nlohmann::json::parse(std::ifstream(run.summary()));
    exited.set_summary_status(summary.at("status").get<std::string>());
    if (summary.at("error").is_string())
      exited.set_summary_error(summary["error"].get<std::string>());
  });
  return exited;
}

void JobProcesses::Poll(const Sink& send) {
  oom_.Poll();
  children_.remove_if([&](Child& child) {
    // Before its output is read, so that none of that comes after its exit.
    const std::optional<ChildProcess::Exit> exit = child.process.Poll();
    agent::Event event;
    if (const std::string text = ReadAvailable(child.err); !text.empty()) {
      child.last_words = text;
      event.set_lead_stderr(text);
      if (child.spawn.lead()) send(event);
    }
    if (const std::string text = ReadAvailable(child.out); !text.empty()) {
      event.set_lead_stdout(text);
      send(event);
    }
    RelayNotes(child, send);
    if (child.has_sent_notes && std::exchange(save_due_, false)) child.process.Signal(SIGUSR1);
    KillIfFrozen(child);
    if (!exit) return false;
    *event.mutable_exited() = Describe(child, *exit);
    send(event);
    return true;
  });
}

}  // namespace gradwire
