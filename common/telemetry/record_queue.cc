#include "common/telemetry/record_queue.h"

#include <mutex>
#include <set>
#include <utility>

#include "common/base/program.h"

namespace gradwire {
namespace {

// Returns about how many bytes the record takes, or 0 if it must not be dropped.
size_t WeightOf(const Record& record) {
  constexpr size_t kSampleBytes = 2000;
  if (record.As<record::WentBack>()) return 0;
  if (const auto* file = record.As<record::FileText>())
    return file->offset == 0 ? 0 : sizeof record + file->text.size();
  if (const auto* output = record.As<record::Output>()) return sizeof record + output->lines.size();
  if (const auto* inspection = record.As<wire::Inspection>())
    return sizeof record + inspection->ByteSizeLong();
  return record.As<record::Sampled>() ? kSampleBytes : sizeof record;
}

}  // namespace

class RecordQueue::Failures {
 public:
  // Only the first of each `source` is kept.
  void Add(const void* source, std::string text) {
    const std::lock_guard lock(mutex_);
    if (sources_.insert(source).second) unreported_.push_back(std::move(text));
  }

  std::vector<std::string> Take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(unreported_, {});
  }

 private:
  std::mutex mutex_;
  std::set<const void*> sources_;
  std::vector<std::string> unreported_;
};

// Passes each batch of records to every writer, on the queue's thread.
class RecordQueue::Dispatcher {
 public:
  Dispatcher(Writers writers, std::shared_ptr<Failures> failures)
      : writers_(std::make_shared<Writers>(std::move(writers))),
        flush_after_(writers_->size()),
        failures_(std::move(failures)) {}

  void operator()(const std::vector<std::shared_ptr<const Record>>& batch, bool draining) {
    constexpr double kSecondsUntilRetry = 1;
    for (size_t i = 0; i < writers_->size(); ++i) {
      RecordWriter& writer = *(*writers_)[i];
      const auto succeeds = [&](const std::function<void()>& work) {
        const std::optional<Error> error = ErrorFrom(work);
        if (error) failures_->Add(&writer, error->what());
        return !error;
      };
      for (const auto& record : batch) succeeds([&] { writer.Take(*record); });
      if (!draining && Now() < flush_after_[i]) continue;
      flush_after_[i] = succeeds([&] { writer.Flush(); }) ? 0 : Now() + kSecondsUntilRetry;
    }
  }

 private:
  std::shared_ptr<Writers> writers_;  // std::function needs a type that can be copied
  std::vector<double> flush_after_;
  std::shared_ptr<Failures> failures_;
};

RecordQueue::RecordQueue(Writers writers, size_t capacity_bytes)
    : failures_(std::make_shared<Failures>()),
      queue_(capacity_bytes, Dispatcher(std::move(writers), failures_)) {}

bool RecordQueue::Post(const std::shared_ptr<const Record>& record) {
  if (queue_.Push(record, WeightOf(*record))) return true;
  failures_->Add(this, "the run's disk does not keep up, so some records are dropped");
  return false;
}

std::vector<std::string> RecordQueue::TakeFailures() { return failures_->Take(); }

}  // namespace gradwire
