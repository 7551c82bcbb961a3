#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/file_descriptor.h"

namespace gradwire {

// Runs tasks on other threads for one thread that polls. The mutex guards only the two queues and
// is never held while a task runs, so a task that freezes holds up no other.
class TaskPool {
 public:
  class Task {
   public:
    virtual ~Task() = default;
    virtual void Run() noexcept = 0;  // on a thread of the pool
    virtual void Done() = 0;          // afterwards, in FinishTasks()
  };

  explicit TaskPool(int threads);
  // Waits for the running tasks, and drops the others.
  ~TaskPool();

  void Submit(std::unique_ptr<Task> task);

  // Readable when FinishTasks() has something to do.
  int descriptor() const { return wakeup_.get(); }
  void FinishTasks();

 private:
  void Work();

  const FileDescriptor wakeup_;
  std::mutex mutex_;
  std::condition_variable submitted_;
  std::deque<std::unique_ptr<Task>> queued_;
  std::vector<std::unique_ptr<Task>> ran_;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace gradwire
