#include "common/base/console.h"

#include <cstdio>
#include <fstream>
#include <mutex>
#include <string>

#include <glog/logging.h>

namespace gradwire {
namespace {

class Console : public google::LogSink {
 public:
  static Console& Get() {
    // Never destroyed: other threads may speak while the process exits.
    static auto* const console = new Console;
    return *console;
  }

  void Say(std::string_view line) {
    const std::lock_guard lock(mutex_);
    Write((status_.empty() ? "" : kEraseLine) + std::string(line) + "\n" + status_);
    Record(line);
  }

  void ShowStatus(std::string_view line) {
    const std::lock_guard lock(mutex_);
    if (line.empty() && status_.empty()) return;
    status_ = line;
    Write(kEraseLine + status_);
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

  // A closed stderr must not end a job, so failure is ignored.
  static void Write(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

  void Record(std::string_view line) {
    if (file_.is_open()) file_ << '[' << Timestamp() << "] " << line << std::endl;
  }

  std::mutex mutex_;
  std::string status_;
  std::ofstream file_;
};

}  // namespace

void Say(std::string_view line) { Console::Get().Say(line); }
void ShowStatusLine(std::string_view line) { Console::Get().ShowStatus(line); }
void LogToFile(const std::filesystem::path& path) { Console::Get().Open(path); }

void WaitNotice::WaitingFor(const std::string& what) {
  if (what != what_) reminder_ = Metronome(/*period=*/20, /*delay=*/1);
  what_ = what;
  if (!what.empty() && reminder_.Due()) Say("Waiting for " + what);
}

}  // namespace gradwire
