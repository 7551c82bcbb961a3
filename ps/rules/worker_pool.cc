#include "ps/rules/worker_pool.h"

#include <algorithm>

namespace gradwire {

void WorkerPool::Remove(int worker) {
  std::erase(working_, worker);
  resting_until_.erase(worker);
  last_rest_.erase(worker);
  if (working_.empty() && !resting_until_.empty()) Recall(resting_until_.begin()->first);
}

bool WorkerPool::Rest(int worker, int64_t step) {
  constexpr int64_t kShortestRest = 8;
  constexpr int64_t kLongestRest = 256;
  if (std::ssize(resting_until_) >= most_resting_ || working_.size() < 2) return false;
  std::erase(working_, worker);
  int64_t& rest = last_rest_[worker];
  rest = std::clamp(2 * rest, kShortestRest, kLongestRest);
  resting_until_[worker] = step + rest;
  return true;
}

void WorkerPool::OnDelivered(int worker) {
  last_rest_.erase(worker);
  Recall(worker);
}

void WorkerPool::OnStep(int64_t step) {
  for (auto next = resting_until_.begin(); next != resting_until_.end();) {
    const auto [worker, until] = *next++;
    if (until <= step) Recall(worker);
  }
}

std::vector<int> WorkerPool::All() const {
  std::vector<int> all = working_;
  for (const auto& [worker, until] : resting_until_) all.push_back(worker);
  return all;
}

void WorkerPool::Recall(int worker) {
  if (resting_until_.erase(worker) > 0) working_.push_back(worker);
}

}  // namespace gradwire
