#include "cli/launch/program_launcher.h"

#include <chrono>
#include <cmath>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "cli/jobs/job_record.h"
#include "cli/launch/exported_values.h"
#include "cli/launch/program_hosts.h"
#include "cli/launch/program_output.h"
#include "cli/launch/program_recorder.h"
#include "cli/launch/rank_reports.h"
#include "cli/launch/verdict.h"
#include "common/base/console.h"
#include "common/base/json.h"
#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/telemetry/run_recorder.h"

namespace gradwire {
namespace {

// After a failure, the others get the first to tell why they fail too, and a blamed rank gets the
// second to finish dying.
constexpr double kSecondsForFallout = 1;
constexpr double kSecondsForCulprit = 5;
constexpr double kSecondsAfterKill = 2;

class ProgramLauncher {
 public:
  ProgramLauncher(const ProgramJob& job, ProgramHosts& hosts)
      : job_(job),
        hosts_(hosts),
        recorder_(job, hosts),
        verdict_(job.workers, job.servers),
        reports_(job),
        events_(hosts.programs().size()),
        lines_(hosts.size()) {
    for (const agent::Program& program : hosts.programs())
      outputs_.emplace_back(job.NameOf(program.id()), job.options.run_dir, recorder_.records());
  }

  void Run() {
    RecordJob(job_.options.run_dir, getpid());
    StartAll();
    while (verdict_.AnyRankRuns() && !trouble_ && !verdict_.Culprit()) Watch();
    if (verdict_.Culprit()) Judge();
    EndAll();
    recorder_.Finish(trouble_);
    if (!last_words_.empty()) Say(last_words_);
    if (trouble_) throw Error(*trouble_);
    if (const std::string note = reports_.NoteOnUnreadSettings(); !note.empty()) Say(note);
    PrintWhereResultsAre(job_.options.run_dir);
  }

 private:
  struct Line {
    bool asked = false;  // for news, which has not come yet
    bool lost = false;
  };

  void StartAll() {
    if (job_.options.progress != ProgressStyle::kNone) {
      Say(fmt::format("Running {}{} on {}", Counted(job_.workers, "rank"),
                      job_.servers > 0 ? fmt::format(" and {} ps", job_.servers) : "",
                      Counted(hosts_.size(), "host")));
    }
    const std::vector<agent::Program>& programs = hosts_.programs();
    for (size_t i = 0; i < programs.size(); ++i) {
      agent::Request request;
      *request.mutable_start() = programs[(job_.workers + i) % programs.size()];  // servers first
      hosts_[hosts_.HostOf(request.start().id())].Send(request);
    }
  }

  void Judge() {
    for (WaitTimer timer; verdict_.AnyRankRuns() && !trouble_; Watch()) {
      const bool dying = verdict_.Runs(verdict_.Culprit().value_or(0));
      if (timer.Waited() > (dying ? kSecondsForCulprit : kSecondsForFallout)) break;
    }
    Try(ThrowIfStopped);  // a signal to the whole job is no rank's fault
    if (trouble_) return;
    const int culprit = verdict_.Culprit().value_or(0);
    const std::string& host = hosts_[hosts_.HostOf(culprit)].name();
    const std::string name = job_.NameOf(culprit) + (host.empty() ? "" : " on " + host);
    trouble_ = JobError("{} {}; see {}", name, verdict_.WhatHappenedTo(culprit),
                        outputs_[culprit].log().string());
    if (const std::string lines = outputs_[culprit].LastLines(); !lines.empty())
      last_words_ = fmt::format("The last lines of {}:{}", name, lines);
  }

  // The servers go last, since a rank may need them to save.
  void EndAll() {
    ending_ = true;
    const bool interrupted = trouble_ && trouble_->exit_status() == kExitSignalBase + SIGINT;
    Signal(interrupted ? SIGINT : SIGTERM, false);
    WaitNotice notice;
    for (WaitTimer timer; timer.Waited() < job_.GraceSeconds(); Watch()) {
      const std::vector<std::string> ranks = RunningWithinReach(false);
      if (ranks.empty()) break;
      PostponeStop();
      notice.WaitingFor(fmt::format("{} to end, for up to {:g} s or until a second Ctrl-C",
                                    Listed(ranks), job_.GraceSeconds()));
    }
    if (const std::vector<std::string> ranks = RunningWithinReach(false); !ranks.empty()) {
      Say(fmt::format("Killing {} after {:g} s; a longer save needs a higher --stall_timeout",
                      Listed(ranks), job_.GraceSeconds()));
    }
    Signal(SIGKILL, true);
    for (WaitTimer timer; !RunningWithinReach(true).empty() && timer.Waited() < kSecondsAfterKill;)
      Watch();
  }

  std::vector<std::string> RunningWithinReach(bool servers_too) const {
    std::vector<std::string> names;
    for (int id = 0; id < job_.workers + (servers_too ? job_.servers : 0); ++id) {
      if (verdict_.Runs(id) && !lines_[hosts_.HostOf(id)].lost) names.push_back(job_.NameOf(id));
    }
    return names;
  }

  void Signal(int signal, bool servers_too) {
    agent::Request request;
    request.mutable_signal_programs()->set_signal(signal);
    request.mutable_signal_programs()->set_servers_too(servers_too);
    for (int host = 0; host < hosts_.size(); ++host) hosts_[host].Send(request);
  }

  void Watch() {
    if (!ending_) Try(ThrowIfStopped);
    if (TakeSaveRequest()) Signal(SIGUSR1, false);
    size_t bytes = 0;
    for (int host = 0; host < hosts_.size(); ++host) bytes += Hear(host);
    Try([&] { recorder_.Poll(); });
    // Cores are for the ranks, unless one prints so much that it would have to wait.
    if (bytes < 4096) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (!SuspensionRequested()) return;
    Signal(SIGSTOP, true);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // for ssh to take the request
    raise(SIGSTOP);
    Signal(SIGCONT, true);
  }

  // Returns the size of the host's news.
  size_t Hear(int host) {
    Line& line = lines_[host];
    if (line.lost) return 0;
    agent::Request request;
    request.mutable_news();
    if (!std::exchange(line.asked, true)) hosts_[host].Send(request);
    std::optional<agent::Event> event;
    line.lost = !Try([&] { event = hosts_[host].NextEvent(); });
    if (!event || !event->has_reply()) return 0;
    line.asked = false;
    const agent::News& news = event->reply().news();
    for (const agent::News::Item& item : news.items()) OnItem(item);
    Try([&] { recorder_.OnNews(news); });
    return news.ByteSizeLong();
  }

  void OnItem(const agent::News::Item& item) {
    const int id = item.id();
    Try([&] { outputs_[id].Take(item); });
    events_[id].Add(item.events(), [&](std::string_view line) { OnEvent(id, line); });
    if (!item.has_exit()) return;
    verdict_.OnExit(id, item.exit());
    if (!item.exit().not_started().empty() && !trouble_)
      trouble_ = InputError("{}: {}", job_.NameOf(id), Printable(item.exit().not_started(), 1000));
  }

  // A line that is no event is passed over, as the program may write anything to its descriptors.
  void OnEvent(int rank, std::string_view line) {
    constexpr double kMostSteps = 1e15;
    const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth < 4; };
    const Json event = Json::parse(line, shallow, /*allow_exceptions=*/false);
    if (!event.is_object()) return;
    Try([&] { reports_.OnEvent(rank, event); });
    const auto number = [&](const char* key, double otherwise = 0) {
      const Json value = event.value(key, Json());
      return value.is_number() && value >= 0 && value <= kMostSteps ? value.get<double>()
                                                                    : otherwise;
    };
    const Json kind = event.value("event", Json());
    const Json metrics = event.value("metrics", Json());
    if (kind == "connected") {
      verdict_.OnConnected(rank);
      if (verdict_.AllConnected()) recorder_.OnAllConnected();
    } else if (kind == "blame") {
      verdict_.OnBlame(rank, std::llround(number("rank", -1)));
    } else if (kind == "usage") {
      recorder_.OnClientUsage(
          rank, {std::llround(number("steps")), static_cast<uint64_t>(number("bytes_sent")),
                 static_cast<uint64_t>(number("bytes_received")), number("wait_seconds"),
                 number("seconds")});
    } else if (kind == "log" && metrics.is_object() && number("step", -1) >= 0) {
      ProgramMetrics::Values values;
      for (const auto& metric : metrics.items())
        values.emplace_back(metric.key(),
                            metric.value().is_number() ? metric.value().get<double>() : NAN);
      recorder_.OnLog(rank, std::llround(number("step")), values);
    }
  }

  // Keeps the first Error. Returns whether there was none.
  bool Try(const std::function<void()>& work) {
    const std::optional<Error> error = ErrorFrom(work);
    if (!trouble_) trouble_ = error;
    return !error;
  }

  const ProgramJob& job_;
  ProgramHosts& hosts_;
  ProgramRecorder recorder_;
  Verdict verdict_;
  RankReports reports_;
  std::vector<ProgramOutput> outputs_;  // by id
  std::vector<LineSplitter> events_;
  std::vector<Line> lines_;  // by host
  std::optional<Error> trouble_;
  std::string last_words_;
  bool ending_ = false;
};

}  // namespace

void LaunchProgram(const ProgramJob& job) {
  ForgetExportedValues();
  ProgramHosts hosts(job);
  StopGracefullyFromNowOn();
  CatchSuspension();
  ProgramLauncher(job, hosts).Run();
}

}  // namespace gradwire
