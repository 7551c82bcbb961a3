#include "common/base/console.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <fstream>
#include <iostream>
#include <mutex>
#include <thread>
#include <utility>

#include <glog/logging.h>

#include "common/base/error.h"

namespace gradwire {
namespace {

// Writes to stderr from a thread of its own. A reader that pauses (Ctrl-S, a pager) would otherwise
// stop a server's loop, and its heartbeats with it.
class Console : public google::LogSink {
 public:
  static Console& Get() {
    // Never destroyed: other threads may speak while the process exits.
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
    only_speaker_ = std::this_thread::get_id();
  }

  void Flush(double seconds) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::duration<double>(seconds),
                      [&] { return queued_.empty() && !writing_; });
  }

  void Open(const std::filesystem::path& path) {
    google::RemoveLogSink(this);
    google::AddLogSink(this);
    const std::lock_guard lock(mutex_);
    file_ = std::ofstream(path, std::ios::app);
  }

  // The overload that both glog 0.4 and 0.6 call.
  using google::LogSink::send;
  void send(google::LogSeverity /*severity*/, const char* /*path*/, const char* /*file*/,
            int /*line*/, const std::tm* /*time*/, const char* message, size_t length) override {
    const std::lock_guard lock(mutex_);
    Record({message, length});
  }

 private:
  static constexpr const char* kEraseLine = "\r\033[K";

  Console() { std::thread(&Console::WriteQueued, this).detach(); }

  void Queue(std::string text) {
    constexpr size_t kMostQueued = 50'000;  // older lines are then only in the log
    if (only_speaker_ != std::thread::id() && only_speaker_ != std::this_thread::get_id()) return;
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
    if (file_.is_open()) file_ << '[' << Timestamp() << "] " << line << std::endl;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> queued_;
  bool writing_ = false;
  std::thread::id only_speaker_;
  std::string status_;
  std::ofstream file_;
};

}  // namespace

void Say(std::string_view line) { Console::Get().Say(line); }
void ShowStatusLine(std::string_view line) { Console::Get().ShowStatus(line); }
void RelayToStderr(std::string text) { Console::Get().Relay(std::move(text)); }
void ReserveConsole() { Console::Get().Reserve(); }
void FlushConsole(double seconds) { Console::Get().Flush(seconds); }
void LogToFile(const std::filesystem::path& path) { Console::Get().Open(path); }

void PrintResult(std::string_view text) {
  FlushConsole();
  if (std::cout << text << std::flush || errno == EPIPE) return;  // a reader may have had enough
  throw JobError("cannot write the result to stdout ({}); check where it leads", ErrnoText(errno));
}

void WaitNotice::WaitingFor(const std::string& what) {
  if (what != what_) reminder_ = Metronome(/*period=*/20, /*delay=*/1);
  what_ = what;
  if (!what.empty() && reminder_.Due()) Say("Waiting for " + what);
}

}  // namespace gradwire
