#include "ps/shard/task_pool.h"

#include <sys/eventfd.h>

#include <utility>

#include <glog/logging.h>

namespace gradwire {

TaskPool::TaskPool(int threads) : wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  PCHECK(wakeup_.is_open());
  for (int i = 0; i < threads; ++i) threads_.emplace_back(&TaskPool::Work, this);
}

TaskPool::~TaskPool() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  submitted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void TaskPool::Submit(std::unique_ptr<Task> task) {
  {
    const std::lock_guard lock(mutex_);
    queued_.push_back(std::move(task));
  }
  submitted_.notify_one();
}

void TaskPool::FinishTasks() {
  std::vector<std::unique_ptr<Task>> ran;
  {
    const std::lock_guard lock(mutex_);
    if (ran_.empty()) return;
    ran.swap(ran_);
    eventfd_t count = 0;
    eventfd_read(wakeup_.get(), &count);
  }
  for (const auto& task : ran) task->Done();
}

void TaskPool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    submitted_.wait(lock, [&] { return closing_ || !queued_.empty(); });
    if (closing_) return;
    std::unique_ptr<Task> task = std::move(queued_.front());
    queued_.pop_front();
    lock.unlock();
    task->Run();
    lock.lock();
    if (ran_.empty()) eventfd_write(wakeup_.get(), 1);
    ran_.push_back(std::move(task));
  }
}

}  // namespace gradwire
