#include "common/base/console.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <iostream>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include <glog/logging.h>

#include "common/base/batch_queue.h"
#include "common/base/error.h"

namespace gradwire {
namespace {

// Writes to stderr and to the log, each from a thread of its own. A reader that pauses (Ctrl-S, a
// pager) or a disk that stalls would otherwise stop a server's loop, and its heartbeats with it.
class Console : public google::LogSink {
 public:
  static Console& Get() {
    // Never destroyed: other threads may print while the process exits.
    static auto* const console = new Console;
    return *console;
  }

  void Say(std::string_view line) {
    const std::lock_guard lock(mutex_);
    Queue((status_.empty() ? "" : kEraseLine) + std::string(line) + "\n" + status_);
    Record(line);
  }

  void ShowStatus(std::string_view line) {
    const std::lock_guard lock(mutex_);
    if (line.empty() && status_.empty()) return;
    status_ = line;
    Queue(kEraseLine + status_);
  }

  void Relay(std::string text) {
    const std::lock_guard lock(mutex_);
    Queue(std::move(text));
  }

  void Reserve() {
    const std::lock_guard lock(mutex_);
    reserved_for_ = std::this_thread::get_id();
  }

  void Flush(double seconds) {
    FlushLog(seconds);
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::duration<double>(seconds),
                      [&] { return queued_.empty() && !writing_; });
  }

  void OpenLog(LogWriter write) {
    constexpr size_t kMostQueuedBytes = 8 << 20;
    google::RemoveLogSink(this);
    google::AddLogSink(this);
    auto log = std::make_shared<Log>(
        kMostQueuedBytes,
        [write = std::move(write)](const std::vector<std::string>& lines, bool) { write(lines); });
    const std::lock_guard lock(mutex_);
    log_.swap(log);  // the earlier log is closed after the lock is released
  }

  // The overload that both glog 0.4 and 0.6 call.
  using google::LogSink::send;
  void send(google::LogSeverity severity, const char* /*path*/, const char* /*file*/, int /*line*/,
            const std::tm* /*time*/, const char* message, size_t length) override {
    {
      const std::lock_guard lock(mutex_);
      Record({message, length});
    }
    if (severity == google::GLOG_FATAL) FlushLog(1);
  }

 private:
  using Log = BatchQueue<std::string>;
  static constexpr const char* kEraseLine = "\r\033[K";

  Console() { std::thread(&Console::WriteQueued, this).detach(); }

  void Queue(std::string text) {
    constexpr size_t kMostQueued = 50'000;  // older lines are then only in the log
    if (reserved_for_ != std::thread::id() && reserved_for_ != std::this_thread::get_id()) return;
    if (queued_.size() == kMostQueued) queued_.pop_front();
    queued_.push_back(std::move(text));
    changed_.notify_all();
  }

  [[noreturn]] void WriteQueued() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return !queued_.empty(); });
      std::string text;
      for (const std::string& piece : std::exchange(queued_, {})) text += piece;
      writing_ = true;
      lock.unlock();
      // A closed stderr must not end a job, so failure is ignored.
      for (std::string_view rest = text; !rest.empty();) {
        const ssize_t written = write(STDERR_FILENO, rest.data(), rest.size());
        rest.remove_prefix(written > 0 ? written : rest.size());
      }
      lock.lock();
      writing_ = false;
      changed_.notify_all();
    }
  }

  void Record(std::string_view line) {
    if (!log_) return;
    std::string entry = fmt::format("[{}] {}\n", Timestamp(), line);
    const size_t bytes = entry.size();
    log_->Push(std::move(entry), bytes);
  }

  void FlushLog(double seconds) {
    constexpr double kSecondsForStuckDisk = 1;
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Log> log = log_;
    lock.unlock();
    if (log) log->Drain(std::min(seconds, kSecondsForStuckDisk));
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> queued_;
  bool writing_ = false;
  std::thread::id reserved_for_;
  std::string status_;
  std::shared_ptr<Log> log_;
};

}  // namespace

void Say(std::string_view line) { Console::Get().Say(line); }
void ShowStatusLine(std::string_view line) { Console::Get().ShowStatus(line); }
void RelayToStderr(std::string text) { Console::Get().Relay(std::move(text)); }
void ReserveConsole() { Console::Get().Reserve(); }
void FlushConsole(double seconds) { Console::Get().Flush(seconds); }
void LogTo(LogWriter write) { Console::Get().OpenLog(std::move(write)); }

void PrintResult(std::string_view text) {
  FlushConsole();
  if (std::cout << text << std::flush || errno == EPIPE) return;  // as with `| head`
  throw JobError("cannot write the result to stdout ({}); check where it leads", ErrnoText(errno));
}

bool LeadsToLogFile(int descriptor) {
  struct stat own {};
  struct stat log {};
  return fstat(descriptor, &own) == 0 && fstat(STDERR_FILENO, &log) == 0 && S_ISREG(log.st_mode) &&
         own.st_dev == log.st_dev && own.st_ino == log.st_ino;
}

void PrintJobResult(std::string_view text) {
  LeadsToLogFile(STDOUT_FILENO) ? RelayToStderr(std::string(text)) : PrintResult(text);
}

void WaitNotice::WaitingFor(const std::string& what) {
  if (what != what_) reminder_ = PeriodicTimer(/*period=*/20, /*delay=*/1);
  what_ = what;
  if (!what.empty() && reminder_.Due()) Say("Waiting for " + what);
}

}  // namespace gradwire
