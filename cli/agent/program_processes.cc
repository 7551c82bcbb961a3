#include "cli/agent/program_processes.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <limits>
#include <sstream>
#include <thread>

#include "cli/agent/process_table.h"
#include "common/base/error.h"
#include "common/net/address.h"

namespace gradwire {
namespace {

std::optional<std::string> VariableFor(const agent::Program& program, const std::string& name) {
  if (program.environment().count(name) != 0) return program.environment().at(name);
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::filesystem::path StartingFolder(const agent::Program& program) {
  std::error_code unreadable;
  if (std::filesystem::is_directory(program.folder(), unreadable)) return program.folder();
  const std::string home = VariableFor({}, "HOME").value_or("/");
  return std::filesystem::is_directory(home, unreadable) ? home : "/";
}

// As execvp() would search.
std::string ObstacleTo(const agent::Program& program) {
  const std::string& name = program.command(0);
  const bool searched = name.find('/') == std::string::npos;
  std::istringstream folders(
      (searched ? VariableFor(program, "PATH").value_or("/bin:/usr/bin") : ".") + ":");
  std::string obstacle = searched ? "it is not on the PATH" : "there is no such file";
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::filesystem::path file = StartingFolder(program) / folder / name;
    std::error_code unreadable;
    if (!is_regular_file(file, unreadable)) continue;
    if (access(file.c_str(), X_OK) == 0) return "";
    obstacle = "it is not executable";
  }
  return obstacle;
}

void OfferPythonPackage(agent::Program& program) {
  for (const std::string& folder : program.python_folders()) {
    std::error_code unreadable;
    if (!std::filesystem::exists(folder + "/gradwire/__init__.py", unreadable)) continue;
    const std::string others = VariableFor(program, "PYTHONPATH").value_or("");
    (*program.mutable_environment())["PYTHONPATH"] =
        others.empty() ? folder : fmt::format("{}:{}", others, folder);
    return;
  }
}

wire::Usage UsageUnder(pid_t guard, const ProcessTable& table) {
  wire::Usage usage;
  usage.set_cpu_seconds(LookUpProcess(guard).value_or(ProcessEntry()).reaped_cpu_seconds);
  for (const ProcessEntry& process : table.DescendantsOf(guard)) {
    usage.set_cpu_seconds(usage.cpu_seconds() + process.cpu_seconds + process.reaped_cpu_seconds);
    usage.set_rss_mb(usage.rss_mb() + process.rss_mb);
  }
  return usage;
}

}  // namespace

ProgramProcesses::~ProgramProcesses() {
  constexpr double kSecondsForGuards = 3;
  for (Guarded& program : programs_) program.line = {};
  WaitTimer timer;
  for (Guarded& program : programs_) {
    while (!program.guard.Poll() && timer.Waited() < kSecondsForGuards)
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void ProgramProcesses::Start(agent::Program program, const FileDescriptor* listener) {
  if (listener != nullptr) {
    std::vector<std::string> command = options_.loader;
    command.push_back(options_.programs / program.command(0));
    command.insert(command.end(), program.command().begin() + 1, program.command().end());
    command.push_back(fmt::format("--listen_fd={}", kProgramDescriptor));
    *program.mutable_command() = {command.begin(), command.end()};
  }
  program.set_folder(StartingFolder(program));
  OfferPythonPackage(program);

  // The guard gets the program in a file: arguments would show the token to other users, and the
  // program's environment may name libraries that the guard cannot run with.
  const FileDescriptor order(memfd_create("program", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (!order.is_open() || !program.SerializeToFileDescriptor(order.get()) ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw JobError("cannot start a process ({}); raise the limit with ulimit -n", ErrnoText(errno));
  }
  FileDescriptor line(ends[0]);
  const FileDescriptor far_end(ends[1]);
  Pipe out;
  Pipe err;
  Pipe events;
  std::vector<std::string> command = options_.loader;
  command.insert(command.end(), {options_.programs / "gradwire", "guard"});
  ChildProcess guard(
      {.command = command,
       .descriptors = {{STDOUT_FILENO, out.write_end.get()},
                       {STDERR_FILENO, err.write_end.get()},
                       {kProgramDescriptor,
                        listener != nullptr ? listener->get() : events.write_end.get()},
                       {kGuardLineDescriptor, far_end.get()},
                       {kGuardOrderDescriptor, order.get()}},
       .signal_if_orphaned = SIGCONT});  // it must be awake to see its line end
  programs_.push_back({program.id(), listener != nullptr, std::move(guard), std::move(line),
                       std::move(out.read_end), std::move(err.read_end),
                       std::move(events.read_end)});
}

void ProgramProcesses::Signal(const agent::ProgramSignal& signal) {
  const auto byte = static_cast<char>(signal.signal());
  for (const Guarded& program : programs_) {
    if (!program.is_server || signal.servers_too())
      send(program.line.get(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

bool ProgramProcesses::Collect(agent::News& news) {
  constexpr size_t kMostBytes = 4 << 20;  // the programs after that go first the next time
  std::optional<ProcessTable> table;
  if (!programs_.empty() && samples_.Due()) table.emplace();
  news.set_clock(Now());
  size_t bytes = 0;
  for (size_t left = programs_.size(); left > 0 && bytes < kMostBytes; --left) {
    Guarded& program = programs_.front();
    agent::News::Item item;
    // Before its output is read, so that none of that comes after its exit.
    const std::optional<ChildProcess::Exit> exit = program.guard.Poll();
    item.set_out(ReadAvailable(program.out));
    item.set_err(ReadAvailable(program.err));
    item.set_events(ReadAvailable(program.events));
    if (exit) {
      agent::ProgramExit& told = *item.mutable_exit();
      if (!told.ParseFromString(ReadAvailable(program.line)) || told.clock() == 0) {
        told.set_status(std::max(exit->status, kExitJobFailed));  // the guard itself was killed
        told.set_signal(exit->signal);
      }
    } else if (table) {
      *item.mutable_usage() = UsageUnder(program.guard.pid(), *table);
    }
    if (const size_t size = item.ByteSizeLong(); size > 0) {
      bytes += size;
      item.set_id(program.id);
      *news.add_items() = std::move(item);
    }
    if (exit) {
      programs_.pop_front();
    } else {
      programs_.splice(programs_.end(), programs_, programs_.begin());
    }
  }
  std::stable_sort(
      news.mutable_items()->pointer_begin(), news.mutable_items()->pointer_end(),
      [](const auto* a, const auto* b) { return a->exit().clock() < b->exit().clock(); });
  return table || (programs_.empty() && bytes > 0);
}

agent::Survey SurveyFor(const agent::Program& program) {
  agent::Survey survey;
  if (program.command_size() > 0) survey.set_obstacle(ObstacleTo(program));
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"}) {
    if (const auto value = VariableFor(program, name)) (*survey.mutable_variables())[name] = *value;
  }
  return survey;
}

std::vector<int> FindFreePorts(const agent::FreePorts& wanted) {
  std::vector<FileDescriptor> sockets(wanted.count());
  for (FileDescriptor& socket : sockets) socket = ListenOn({wanted.address(), 0});
  std::vector<int> ports(sockets.size());
  std::ranges::transform(sockets, ports.begin(), PortOf);
  return ports;
}

}  // namespace gradwire
