#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "common/base/clock.h"
#include "common/base/host.h"

namespace gradwire {

// --slow_worker: holds a worker back as if its host were `factor` times slower. The whole process's
// processor time counts, as sending and receiving is most of the work for a small model.
class Straggler {
 public:
  Straggler(double factor, int threads) : factor_(factor), threads_(threads) {}

  void OnBatchBegins() {
    if (factor_ > 1) cpu_seconds_ = CpuSeconds();
  }

  // Sleeps for the rest of the batch's time, or until `wanted()` is false.
  template <typename Wanted>
  void OnBatchEnds(Wanted wanted) {
    if (factor_ <= 1) return;
    // A sleep that overruns is made up for in the next.
    owed_ += (factor_ - 1) * (CpuSeconds() - cpu_seconds_) / threads_;
    while (owed_ > 0) {
      if (!wanted()) owed_ = 0;
      const double fell_asleep_at = Now();
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(owed_, 0.02)));
      owed_ -= Now() - fell_asleep_at;
    }
  }

 private:
  const double factor_;
  const int threads_;
  double cpu_seconds_ = 0;
  double owed_ = 0;
};

}  // namespace gradwire
