#include "cli/agent/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "common/base/error.h"
#include "common/base/stop.h"

namespace gradwire {
namespace {

constexpr int kPastChildDescriptors = 10;

std::vector<std::string> EnvironmentWith(const std::map<std::string, std::string>& extra) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!extra.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : extra) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> NullTerminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = const_cast<char*>(strings[i].c_str());
  return pointers;
}

Error CannotRun(const std::string& program, int number) {
  return JobError(
      "cannot run {} ({}); {}", program, ErrnoText(number),
      number == EMFILE ? "raise the limit with ulimit -n" : "check that it is installed");
}

// Runs between fork and exec, so it allocates nothing. Returns only if it fails.
void BecomeChild(const ChildProcess::Options& options, pid_t parent, std::vector<int>& copies,
                 char** arguments, char** environment) {
  options.detach_from_terminal ? setsid() : setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, options.signal_if_orphaned);
  if (getppid() != parent) return;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  signal(SIGTTOU, SIG_IGN);  // it writes to the terminal from outside the foreground group
  // A scheduler sends these to a whole job, and they must not kill ssh or a starting process.
  for (const int number : kSaveSignals) signal(number, SIG_IGN);
  for (int number = 1; options.default_signals && number < NSIG; ++number) signal(number, SIG_DFL);

  // Descriptors are moved in two rounds, because one's new number may be another's old one.
  size_t i = 0;
  for (const auto& [to, from] : options.descriptors) {
    copies[i] = fcntl(from, F_DUPFD_CLOEXEC, kPastChildDescriptors);
    if (copies[i++] < 0) return;
  }
  i = 0;
  for (const auto& [to, from] : options.descriptors) {
    if (dup2(copies[i++], to) < 0) return;
  }
  if (!options.folder.empty() && chdir(options.folder.c_str()) != 0) return;
  execvpe(arguments[0], arguments, environment);
}

}  // namespace

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw JobError("cannot make a pipe ({}); raise the limit with ulimit -n", ErrnoText(errno));
  }
  read_end = FileDescriptor(ends[0]);
  write_end = FileDescriptor(ends[1]);
}

std::string ReadAvailable(const FileDescriptor& pipe) {
  std::string text;
  std::array<char, 4096> bytes;
  for (pollfd waiting{pipe.get(), POLLIN}; text.size() < (1 << 20) && poll(&waiting, 1, 0) == 1;) {
    const ssize_t size = read(pipe.get(), bytes.data(), bytes.size());
    if (size <= 0) break;
    text.append(bytes.data(), size);
  }
  return text;
}

ChildProcess::ChildProcess(const Options& options) {
  const std::vector<std::string> entries = EnvironmentWith(options.environment);
  std::vector<char*> arguments = NullTerminated(options.command);
  std::vector<char*> environment = NullTerminated(entries);
  std::vector<int> copies(options.descriptors.size());
  Pipe failure;  // carries errno if the exec fails, and otherwise just closes
  failure.write_end =
      FileDescriptor(fcntl(failure.write_end.get(), F_DUPFD_CLOEXEC, kPastChildDescriptors));
  if (!failure.write_end.is_open()) throw CannotRun(options.command[0], errno);

  const pid_t parent = getpid();
  pid_ = fork();
  int number = errno;
  if (pid_ == 0) {
    BecomeChild(options, parent, copies, arguments.data(), environment.data());
    number = errno;
    _exit(write(failure.write_end.get(), &number, sizeof number) > 0 ? 127 : 126);
  }
  failure.write_end = {};
  if (pid_ > 0 && read(failure.read_end.get(), &number, sizeof number) == 0) return;
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
  throw CannotRun(options.command[0], number);
}

ChildProcess::~ChildProcess() {
  if (pid_ == 0 || Poll()) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void ChildProcess::Signal(int signal) {
  if (!exit_) kill(pid_, signal);  // once it is reaped, the id may be someone else's
}

bool ChildProcess::Suspended() const {
  siginfo_t change{};
  return !exit_ && waitid(P_PID, pid_, &change, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
         change.si_pid != 0;
}

std::optional<ChildProcess::Exit> ChildProcess::Poll() {
  if (int status = 0; !exit_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_ = WIFSIGNALED(status) ? Exit{kExitSignalBase + WTERMSIG(status), WTERMSIG(status)}
                                : Exit{WEXITSTATUS(status)};
  }
  return exit_;
}

void ReplaceThisProcess(const std::vector<std::string>& command) {
  execv(command[0].c_str(), NullTerminated(command).data());
  throw CannotRun(command[0], errno);
}

}  // namespace gradwire
