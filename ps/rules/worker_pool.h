#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace gradwire {

// The workers that the coordinator can lease to. A worker whose slot a backup had to deliver rests:
// it is dealt no slots for some steps. The rest doubles each time, until the worker keeps pace.
class WorkerPool {
 public:
  explicit WorkerPool(int64_t most_resting) : most_resting_(most_resting) {}

  void Add(int worker) { working_.push_back(worker); }
  void Remove(int worker);

  // Returns false if the job cannot spare the worker.
  bool Rest(int worker, int64_t step);
  void OnDelivered(int worker);
  void OnStep(int64_t step);

  // Empty only if there are no workers at all.
  const std::vector<int>& working() const { return working_; }
  // Resting workers come last.
  std::vector<int> All() const;

 private:
  void Recall(int worker);

  const int64_t most_resting_;
  std::vector<int> working_;
  std::map<int, int64_t> resting_until_;
  std::map<int, int64_t> last_rest_;
};

}  // namespace gradwire
