#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace gradwire {

// The workers that the coordinator can lease to. One whose slot a backup had to deliver rests for
// some steps, in which it is dealt none; twice as many each time, until it keeps pace again.
class WorkerPool {
 public:
  explicit WorkerPool(int64_t most_resting) : most_resting_(most_resting) {}

  void Add(int worker) { working_.push_back(worker); }
  void Remove(int worker);

  // Returns false if it cannot be spared.
  bool Rest(int worker, int64_t step);
  void OnDelivered(int worker);
  void OnStep(int64_t step);

  // Empty only if there are no workers at all.
  const std::vector<int>& working() const { return working_; }
  // Those that rest come last.
  std::vector<int> All() const;

 private:
  void Recall(int worker);

  const int64_t most_resting_;
  std::vector<int> working_;
  std::map<int, int64_t> resting_until_;
  std::map<int, int64_t> last_rest_;
};

}  // namespace gradwire
