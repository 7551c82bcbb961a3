#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "common/base/clock.h"

namespace gradwire {

// A bounded queue with a thread that handles its items in order, a batch at a time. It keeps a
// slow disk from blocking a loop that must not wait. Any thread may call it.
template <typename Item>
class BatchQueue {
 public:
  // `draining` is true if a caller waits in Drain(); the batch may then be empty. The handler must
  // not throw, and must own all that it uses, because a thread stuck in it outlives the queue.
  using Handler = std::function<void(const std::vector<Item>& batch, bool draining)>;

  BatchQueue(size_t capacity, Handler handler)
      : capacity_(capacity), thread_(&BatchQueue::Serve, shared_, std::move(handler)) {}

  ~BatchQueue() {
    const bool drained = Drain(/*patience=*/1);
    {
      const std::lock_guard lock(shared_->mutex);
      shared_->closed = true;
    }
    shared_->wake.notify_one();
    drained ? thread_.join() : thread_.detach();
  }

  // Never waits for the handler. Drops the item and returns false if the total weight of the queued
  // items has reached the capacity. An item of weight 0 is never dropped.
  bool Push(Item item, size_t weight) {
    const std::lock_guard lock(shared_->mutex);
    if (weight > 0 && shared_->weight >= capacity_) return false;
    shared_->weight += weight;
    shared_->items.push_back(std::move(item));
    if (std::exchange(shared_->asleep, false)) shared_->wake.notify_one();
    return true;
  }

  // Waits until all that was pushed has been handled. Returns false as soon as one batch has taken
  // `patience` seconds, so a handler that has long been stuck costs no wait at all.
  bool Drain(double patience) {
    Shared& shared = *shared_;
    std::unique_lock lock(shared.mutex);
    const uint64_t ticket = ++shared.drains_asked;
    shared.wake.notify_one();
    while (shared.drains_done < ticket) {
      if (shared.busy_since && Now() - *shared.busy_since > patience) return false;
      shared.handled.wait_for(lock, std::chrono::milliseconds(50));
    }
    return true;
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable wake;
    std::condition_variable handled;
    std::vector<Item> items;
    size_t weight = 0;
    uint64_t drains_asked = 0;
    uint64_t drains_done = 0;
    std::optional<double> busy_since;
    bool asleep = false;
    bool closed = false;
  };

  static void Serve(const std::shared_ptr<Shared>& shared, const Handler& handler) {
    // Items gather this long between batches, so that a busy producer does not pay for a wake-up
    // with each.
    constexpr std::chrono::milliseconds kPause(10);
    const auto urgent = [&] {
      return shared->closed || shared->drains_done < shared->drains_asked;
    };
    std::unique_lock lock(shared->mutex);
    while (true) {
      shared->asleep = true;
      shared->wake.wait(lock, [&] { return urgent() || !shared->items.empty(); });
      if (shared->closed) return;
      shared->asleep = false;
      shared->weight = 0;
      shared->busy_since = Now();
      const bool draining = urgent();
      const uint64_t drains = shared->drains_asked;
      std::vector<Item> batch = std::exchange(shared->items, {});
      lock.unlock();
      handler(batch, draining);
      batch.clear();
      lock.lock();
      shared->busy_since.reset();
      shared->drains_done = drains;
      shared->handled.notify_all();
      shared->wake.wait_for(lock, kPause, urgent);
    }
  }

  const size_t capacity_;
  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::thread thread_;
};

}  // namespace gradwire
