#include "common/telemetry/job_monitor.h"

#include <cerrno>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/files/whole_file.h"
#include "common/telemetry/trace.h"
#include "common/wire/conversions.h"

namespace gradwire {

JobMonitor::JobMonitor(const RunDirectory& directory)
    : directory_(directory),
      epoch_at_zero_(EpochSeconds() - Now()),
      rates_(AppendAfterLastLine(directory.processes())) {
  std::error_code ignored;  // the first file in it will tell
  create_directories(directory.resources(), ignored);
  if (file_size(directory.processes(), ignored) > 0) return;
  rates_ << "epoch,role,rank,host,cpu_percent,rss_mb,sent_bytes_per_sec,received_bytes_per_sec\n";
}

void JobMonitor::OnSample(const ProcessId& id, const wire::Sample& sample) {
  const double now = Now();
  const std::string host = PlainName(id.host);
  if (sample.has_host()) {
    DstatCsv& file =
        hosts_.try_emplace(host, directory_.resources() / (host + ".csv"), host).first->second;
    file.Append(epoch_at_zero_ + now, sample.host());
  }
  if (sample.host().gpus_size() > 0) {
    GpuLog& log = gpus_.try_emplace(host, directory_.gpus() / (host + ".csv")).first->second;
    log.Append(epoch_at_zero_ + now, sample.host());
  }

  Process& process = processes_[{id.role == wire::PS ? 0 : 1, id.rank}];
  if (process.clock > 0) AppendRates(process, sample, epoch_at_zero_ + now);
  process.record = {id, sample.usage()};
  process.clock = sample.clock();
  const wire::Spans& spans = sample.spans();
  const int count = spans.end_size();
  const bool whole =
      spans.activity_size() == count && spans.lane_size() == count && spans.start_size() == count;
  if (whole && process.spans.end_size() < static_cast<int>(Trace::kMostSpans)) {
    process.spans.MergeFrom(spans);
  }

  // As NTP does it: the quickest round trip leaves the least room for its two ways to differ.
  if (!sample.has_echo()) return;
  const wire::ClockEcho& echo = sample.echo();
  const double round_trip = now - echo.sent() - (sample.clock() - echo.received());
  if (round_trip >= process.offset_round_trip) return;
  process.offset_round_trip = round_trip;
  process.clock_offset = echo.sent() + round_trip / 2 - echo.received();
}

void JobMonitor::AppendRates(const Process& before, const wire::Sample& sample, double epoch) {
  const auto& [id, last] = before.record;
  const wire::Usage& usage = sample.usage();
  const double seconds = sample.clock() - before.clock;
  // Not so for a process that has taken another's place.
  if (seconds <= 0 || usage.bytes_sent() < last.bytes_sent()) return;
  const auto rate = [&](auto now, auto then) {
    return now > then ? static_cast<double>(now - then) / seconds : 0;
  };
  rates_ << fmt::format("{:.3f},{},{},{},{:.1f},{:.1f},{:.0f},{:.0f}", epoch, RoleName(id.role),
                        id.rank, PlainName(id.host),
                        100 * rate(usage.cpu_seconds(), last.cpu_seconds()), usage.rss_mb(),
                        rate(usage.bytes_sent(), last.bytes_sent()),
                        rate(usage.bytes_received(), last.bytes_received()))
         << std::endl;
  if (!rates_) throw RunFileError(directory_.processes(), errno);
}

std::vector<ProcessRecord> JobMonitor::Records() const {
  std::vector<ProcessRecord> records;
  records.reserve(processes_.size());
  for (const auto& [key, process] : processes_) records.push_back(process.record);
  return records;
}

std::map<std::string, GpuRecords> JobMonitor::Gpus() const {
  std::map<std::string, GpuRecords> gpus;
  for (const auto& [host, log] : gpus_) gpus[host] = log.records();
  return gpus;
}

void JobMonitor::SaveTrace(const JobHistory& history) const {
  const double origin = history.started_at.value_or(Epoch()) - epoch_at_zero_;
  std::vector<ProcessTrace> traces;
  traces.reserve(processes_.size());
  for (const auto& [key, process] : processes_) {
    const ProcessId& id = process.record.id;
    traces.push_back({fmt::format("{} on {}", ProcessName(id.role, id.rank), PlainName(id.host)),
                      process.clock_offset - origin, &process.spans});
  }
  WriteTrace(directory_.trace(), traces, history);
}

}  // namespace gradwire
