#include "cli/run/program_output.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "common/base/console.h"
#include "common/base/text.h"
#include "common/files/run_directory.h"

namespace gradwire {
namespace {

// A reader that has had enough does not end the job.
void WriteToReader(int descriptor, std::string_view text) {
  ShowStatusLine("");
  FlushConsole();
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written < 0 && errno != EINTR && errno != EAGAIN) return;
    if (pollfd room{descriptor, POLLOUT}; written < 0) poll(&room, 1, 100);
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

}  // namespace

ProgramOutput::ProgramOutput(const std::string& name, const std::filesystem::path& run_dir)
    : prefix_("[" + name + "] "), out_{STDOUT_FILENO}, err_{STDERR_FILENO} {
  std::string file = name + ".log";
  std::ranges::replace(file, ' ', '-');
  log_ = run_dir / "logs" / file;
  std::error_code ignored;  // the first write will tell
  create_directories(log_.parent_path(), ignored);
  const std::ofstream made(log_);
}

void ProgramOutput::Take(const agent::News::Item& item) {
  Relay(out_, item.out(), item.has_exit());
  Relay(err_, item.err(), item.has_exit());
}

void ProgramOutput::Relay(Stream& stream, const std::string& bytes, bool ended) {
  constexpr size_t kLinesKept = 10;
  constexpr size_t kBytesKeptOfLine = 1000;
  std::string shown;
  std::string logged;
  const LineSplitter::Taker take = [&](std::string_view line) {
    shown.append(prefix_).append(line) += '\n';
    logged.append(line) += '\n';
    if (!line.empty()) stream.last.emplace_back(line.substr(0, kBytesKeptOfLine));
    if (stream.last.size() > kLinesKept) stream.last.pop_front();
  };
  stream.splitter.Add(bytes, take);
  if (ended) stream.splitter.Finish(take);
  if (shown.empty()) return;
  WriteToReader(stream.descriptor, shown);
  // Opened each time, as a job may have more ranks than the launcher may have open files.
  if (!(std::ofstream(log_, std::ios::app) << logged << std::flush))
    throw RunFileError(log_, errno);
}

std::string ProgramOutput::LastLines() const {
  std::string text;
  for (const std::string& line : (err_.last.empty() ? out_ : err_).last)
    text += "\n    " + Printable(line, 500);
  return text;
}

}  // namespace gradwire
