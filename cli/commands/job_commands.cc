// gradwire jobs, logs and stop.
#include <algorithm>
#include <chrono>
#include <csignal>
#include <fstream>
#include <iostream>
#include <thread>

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <gflags/gflags.h>

#include "cli/commands/commands.h"
#include "cli/jobs/job_record.h"
#include "common/base/console.h"
#include "common/base/line_splitter.h"
#include "common/base/text.h"
#include "common/config/command_line.h"
#include "common/files/run_directory.h"

DEFINE_bool(follow, false, "");

namespace gradwire {
namespace {

constexpr const char* kDefaultRunsFolder = "runs";

struct ListedJob {
  std::filesystem::path run_dir;
  double started = 0;
  std::string arguments;
};

bool HoldsJob(const std::filesystem::path& folder) {
  std::error_code unreadable;
  return exists(RunDirectory(folder).config(), unreadable) || ReadJobRecord(folder);
}

ListedJob DescribeForList(const std::filesystem::path& run_dir) {
  if (std::optional<JobRecord> record = ReadJobRecord(run_dir)) {
    std::erase_if(record->arguments, [](const std::string& word) {
      return word.starts_with("--detach") || word.starts_with("--run_dir=");
    });
    return {run_dir, record->started, fmt::format("{}", fmt::join(record->arguments, " "))};
  }
  std::error_code unreadable;
  const auto written =
      std::chrono::file_clock::to_sys(last_write_time(RunDirectory(run_dir).config(), unreadable));
  return {run_dir, std::chrono::duration<double>(written.time_since_epoch()).count()};
}

// Returns the oldest first. It searches subfolders too, because a sweep keeps its runs there.
std::vector<ListedJob> JobsIn(const std::vector<std::string>& folders) {
  constexpr int kDeepest = 3;
  std::vector<ListedJob> jobs;
  for (const std::string& folder : folders) {
    if (HoldsJob(folder)) {
      jobs.push_back(DescribeForList(folder));
      continue;
    }
    std::error_code error;
    for (std::filesystem::recursive_directory_iterator
             entry(folder, std::filesystem::directory_options::skip_permission_denied, error),
         end;
         entry != end; entry.increment(error)) {
      const bool job = entry->is_directory(error) && HoldsJob(*entry);
      if (job) jobs.push_back(DescribeForList(*entry));
      if (job || entry.depth() == kDeepest) entry.disable_recursion_pending();
    }
  }
  std::ranges::sort(jobs, {}, &ListedJob::started);
  return jobs;
}

std::filesystem::path RunNamed(const std::string& name) {
  if (HoldsJob(name)) return name;
  if (std::filesystem::path usual = std::filesystem::path(kDefaultRunsFolder) / name;
      HoldsJob(usual))
    return usual;
  throw InputError("there is no run in '{}'; gradwire jobs lists them", Printable(name));
}

// Prints the lines that were appended to a log since the previous call.
class LogTail {
 public:
  LogTail(std::filesystem::path file, std::string prefix)
      : file_(std::move(file)), prefix_(std::move(prefix)) {}

  void Print(bool last) {
    std::string text;
    const LineSplitter::Taker take = [&](std::string_view line) {
      text.append(prefix_).append(line) += '\n';
    };
    std::ifstream log(file_);
    log.seekg(offset_);
    for (std::string piece(64 << 10, 0);
         std::cout && log.read(piece.data(), std::ssize(piece)).gcount() > 0;) {
      offset_ += log.gcount();
      lines_.Add(std::string_view(piece).substr(0, log.gcount()), take);
      PrintResult(std::exchange(text, {}));
    }
    if (last) lines_.Finish(take);
    if (std::cout) PrintResult(text);
  }

 private:
  std::filesystem::path file_;
  std::string prefix_;
  std::streamoff offset_ = 0;
  LineSplitter lines_;
};

// Chooses the logs that come closest to what the job printed on the terminal.
std::vector<LogTail> LogsOf(const std::filesystem::path& run_dir) {
  if (ReadJobRecord(run_dir).value_or(JobRecord()).detached) return {{LauncherLog(run_dir), ""}};
  std::vector<LogTail> logs;
  for (int rank = 0;; ++rank) {
    const std::filesystem::path file = run_dir / fmt::format("logs/rank-{}.log", rank);
    if (!exists(file)) break;
    logs.emplace_back(file, fmt::format("[rank {}] ", rank));
  }
  if (!logs.empty()) return logs;
  for (const char* lead : {"logs/ps-0.log", "logs/worker-0.log"}) {
    if (exists(run_dir / lead)) return {{run_dir / lead, ""}};
  }
  throw InputError("{} has no log; if its job has just begun, try again in a moment",
                   run_dir.string());
}

}  // namespace

int JobsCommand(Arguments arguments) {
  const Command command{
      .name = "gradwire jobs",
      .description =
          "Lists the runs in these folders, or in runs/, each as running, completed, failed, "
          "stopped\nor died.",
      .examples = {"runs", "runs/first /scratch/runs"},
      .operands = {"[FOLDER...]", 0, SIZE_MAX}};
  const auto parsed = ParseFlags(command, arguments);
  if (!parsed) return 0;
  std::vector<std::string> folders = parsed->operands;
  for (const std::string& folder : folders) {
    if (std::error_code unreadable; std::filesystem::is_directory(folder, unreadable)) continue;
    throw InputError("there is no folder '{}'; give one that holds runs", Printable(folder));
  }
  if (folders.empty()) folders.emplace_back(kDefaultRunsFolder);
  const std::vector<ListedJob> jobs = JobsIn(folders);
  if (jobs.empty()) {
    Say(fmt::format("There are no runs in {}", Printable(Listed(folders, "or"))));
    return 0;
  }
  size_t width = 3;
  for (const ListedJob& job : jobs) width = std::max(width, Printable(job.run_dir.string()).size());
  std::string table =
      fmt::format("{:<{}}  {:<9}  {:<16}  Command\n", "Run", width, "State", "Started");
  for (const ListedJob& job : jobs) {
    const auto started = static_cast<std::time_t>(std::clamp(job.started, 0.0, 1e11));
    table += fmt::format("{:<{}}  {:<9}  {:%Y-%m-%d %H:%M}  {}\n", Printable(job.run_dir.string()),
                         width, StateOfJob(job.run_dir), fmt::localtime(started),
                         Printable(job.arguments, 80));
  }
  PrintResult(table);
  return 0;
}

int LogsCommand(Arguments arguments) {
  const Command command{
      .name = "gradwire logs",
      .description = "Prints the output of a run, by default the newest in runs/.",
      .flags = {{.title = "Flags",
                 .flags = {{"follow", "go on printing until the job ends; Ctrl-C leaves it running",
                            'f'}}}},
      .examples = {"-f", "runs/first"},
      .operands = {"[RUN]", 0, 1}};
  const auto parsed = ParseFlags(command, arguments);
  if (!parsed) return 0;
  const std::vector<ListedJob> jobs = parsed->operands.empty()
                                          ? JobsIn({kDefaultRunsFolder})
                                          : std::vector<ListedJob>{{RunNamed(parsed->operands[0])}};
  if (jobs.empty()) throw InputError("there are no runs in runs/; give a run's folder");
  const std::filesystem::path& run_dir = jobs.back().run_dir;
  std::vector<LogTail> logs = LogsOf(run_dir);
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    const bool last = !FLAGS_follow || StateOfJob(run_dir) != "running";
    for (LogTail& log : logs) log.Print(last);
    if (last || !std::cout) break;
  }
  if (FLAGS_follow) Say(fmt::format("State of {}: {}", run_dir.string(), StateOfJob(run_dir)));
  return 0;
}

int StopCommand(Arguments arguments) {
  constexpr double kSecondsToStop = 660;  // a last save gets --stall_timeout, by default 600
  const Command command{
      .name = "gradwire stop",
      .description =
          "Stops a job that was started from this host, and waits for its end. A job of gradwire "
          "train\nsaves first, so that --resume can continue it.",
      .examples = {"runs/first"},
      .operands = {"RUN", 1, 1}};
  const auto parsed = ParseFlags(command, arguments);
  if (!parsed) return 0;
  const std::filesystem::path run_dir = RunNamed(parsed->operands[0]);
  const std::string state = StateOfJob(run_dir);
  JobRecord record = ReadJobRecord(run_dir).value_or(JobRecord());
  if (state == "unknown") {
    throw record.pid == 0
        ? InputError("{} names no launcher; stop its processes the way they were started",
                     run_dir.string())
        : InputError("the job in {} was started on {}; stop it there", run_dir.string(),
                     Printable(record.host));
  }
  if (state == "running") {
    record.Signal(SIGTERM);
    record.Signal(SIGCONT);  // it may be suspended
    WaitNotice notice;
    for (WaitTimer timer; record.IsRunning();
         std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      notice.WaitingFor("the job to stop");
      if (timer.Waited() > kSecondsToStop)
        throw JobError("the job has not ended within {:g} s; stop it again to end it at once",
                       kSecondsToStop);
    }
    record.stopped = true;
    if (StateOfJob(run_dir) == "died") WriteJobRecord(run_dir, record);
  } else {
    Say("The job had ended already");
  }
  PrintResult(fmt::format("{}  {}\n", run_dir.string(), StateOfJob(run_dir)));
  return 0;
}

}  // namespace gradwire
