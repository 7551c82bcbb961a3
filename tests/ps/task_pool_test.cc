#include "ps/shard/task_pool.h"

#include <poll.h>

#include <functional>
#include <future>

#include <gtest/gtest.h>

namespace gradwire {
namespace {

struct CountedTask : TaskPool::Task {
  CountedTask(std::function<void()> to_run, int& counter)
      : work(std::move(to_run)), done(counter) {}
  void Run() noexcept override { work(); }
  void Done() override { ++done; }

  std::function<void()> work;
  int& done;
};

TEST(TaskPool, AFrozenTaskHoldsUpNoOther) {
  int done = 0;
  std::promise<void> thaw;
  TaskPool pool(2);
  const auto finish = [&](int count) {
    for (pollfd ended{pool.descriptor(), POLLIN}; done < count && poll(&ended, 1, 20'000) == 1;) {
      pool.FinishTasks();
    }
    EXPECT_EQ(done, count);
  };
  pool.Submit(std::make_unique<CountedTask>([&] { thaw.get_future().wait(); }, done));
  for (int i = 0; i < 100; ++i) pool.Submit(std::make_unique<CountedTask>([] {}, done));
  finish(100);
  thaw.set_value();
  finish(101);
}

}  // namespace
}  // namespace gradwire
