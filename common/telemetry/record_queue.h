#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/batch_queue.h"
#include "common/telemetry/record.h"

namespace gradwire {

// Takes records to writers on a thread of their own. A writer that fails, or a disk that stalls,
// neither stops nor delays the caller. Any threads may call it.
class RecordQueue {
 public:
  using Writers = std::vector<std::unique_ptr<RecordWriter>>;
  static constexpr size_t kCapacityBytes = 32 << 20;

  explicit RecordQueue(Writers writers, size_t capacity_bytes = kCapacityBytes);

  // Returns false if the queue is full and has dropped the record. It drops no WentBack and no
  // whole file, as the files would then be wrong and not just short.
  bool Post(const std::shared_ptr<const Record>& record);

  // Waits until the writers have had all records and one more try at what they could not write.
  // Gives up and returns false once they have been held up for `patience` seconds.
  bool Drain(double patience) { return queue_.Drain(patience); }

  // Returns the failures since the last call. Only each writer's first failure and the first
  // dropped record are reported.
  std::vector<std::string> TakeFailures();

 private:
  class Failures;
  class Dispatcher;

  const std::shared_ptr<Failures> failures_;
  BatchQueue<std::shared_ptr<const Record>> queue_;
};

}  // namespace gradwire
