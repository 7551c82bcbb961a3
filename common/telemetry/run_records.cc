#include "common/telemetry/run_records.h"

#include <utility>

#include "common/base/console.h"
#include "common/base/stop.h"
#include "common/files/room_for_weights.h"
#include "common/telemetry/record_writers.h"
#include "common/telemetry/sample_writers.h"

namespace gradwire {
namespace {

template <typename... Writers>
RecordQueue::Writers ListOfWriters(Writers... writers) {
  RecordQueue::Writers list;
  (list.push_back(std::move(writers)), ...);
  std::erase(list, nullptr);
  return list;
}

// A stop has only a few seconds.
bool AwaitQueue(RecordQueue& queue) {
  constexpr int kSecondsForStuckDisk = 30;
  constexpr int kSecondsAfterStop = 2;
  WaitNotice notice;
  for (int seconds = 1; seconds <= kSecondsForStuckDisk; ++seconds) {
    if (queue.Drain(seconds)) return true;
    if (StopRequest() != nullptr && seconds >= kSecondsAfterStop) break;
    notice.WaitingFor("the disk to take the run's records");
  }
  return false;
}

}  // namespace

RunRecords::RunRecords(const RunDirectory& directory, Board board,
                       std::unique_ptr<RecordWriter> metrics, JobHistory history)
    : directory_(directory),
      history_(std::move(history)),
      results_(ListOfWriters(std::move(metrics), MakeEventWriter(directory.events()),
                             MakeProcessWriter(directory), MakeFileTextWriter())),
      details_(ListOfWriters(MakeOutputWriter(), MakeHostWriter(directory),
                             MakeGpuWriter(directory), MakeBoardWriter(std::move(board)))) {}

bool RunRecords::Post(int64_t step, Record::Body body) {
  const auto record = std::make_shared<Record>(Record{monitor_.Epoch(), step, std::move(body)});
  const bool only_detail =
      record->As<record::Output>() || record->As<wire::Inspection>() || record->As<record::Value>();
  if (only_detail) return details_.Post(record);
  if (!record->As<record::FileText>()) details_.Post(record);
  return results_.Post(record);
}

void RunRecords::Log(JobEvent event) {
  event.epoch = monitor_.Epoch();
  history_.Add(event);
  const int64_t step = event.step;
  Post(step, std::move(event));
}

void RunRecords::OnSample(int64_t step, const ProcessId& id, wire::Sample sample) {
  monitor_.OnSample(id, sample);
  sample.clear_spans();
  Post(step, record::Sampled{id, std::move(sample)});
}

void RunRecords::ReportFailures(int64_t step, double train_seconds) {
  for (RecordQueue* queue : {&results_, &details_}) {
    for (const std::string& failure : queue->TakeFailures()) {
      WarnOfRecord(failure);
      Log({"record_failed", failure, step, train_seconds});
    }
  }
}

void RunRecords::AwaitResults() { results_.Drain(/*patience=*/1); }

bool RunRecords::AwaitAll() {
  const bool results = AwaitQueue(results_);
  return AwaitQueue(details_) && results;
}

void RunRecords::End(int64_t step, double train_seconds, const std::optional<Error>& error) {
  KeepRoomOn(directory_.path(), kRoomForSummary);
  AwaitAll();
  ReportFailures(step, train_seconds);
  Log({"end", error ? error->what() : kCompletedEventText, step, train_seconds});
}

void RunRecords::Close(std::string summary) {
  // A writer of its own, so that its failure is told whatever has failed before.
  RecordQueue last(ListOfWriters(MakeFileTextWriter()));
  bool written = AwaitAll();
  last.Post(std::make_shared<Record>(
      Record{.body = record::FileText{directory_.summary(), std::move(summary)}}));
  written &= AwaitQueue(last);
  for (RecordQueue* queue : {&results_, &details_, &last}) {
    for (const std::string& failure : queue->TakeFailures()) WarnOfRecord(failure);
  }
  if (!written) WarnOfRecord(fmt::format("a disk under {} is stuck", directory_.path().string()));
}

}  // namespace gradwire
