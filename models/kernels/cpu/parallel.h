#pragma once

#include <omp.h>

#include <algorithm>
#include <cstddef>

namespace gradwire {

// Calls run(task, thread) for each task in [0, tasks), with `thread` in [0, threads). Tasks go to
// whichever thread is free, so no result may depend on `thread`: it only picks scratch memory.
template <typename Run>
void ParallelFor(int threads, int tasks, const Run& run) {
  if (threads == 1 || tasks == 1) {
    for (int task = 0; task < tasks; ++task) run(task, 0);
    return;
  }
#pragma omp parallel for num_threads(threads) schedule(guided)
  for (int task = 0; task < tasks; ++task) run(task, omp_get_thread_num());
}

// Returns `threads`, or 1 if the work takes about as long as waking the other threads. It returns
// nothing in between, because OpenMP ends and starts threads whenever the size of a team changes.
inline int ThreadsWorthWaking(int threads, size_t multiply_adds) {
  constexpr size_t kLeastSharedWork = size_t{1} << 21;
  return multiply_adds < kLeastSharedWork ? 1 : threads;
}

// Cuts [0, count) into `parts` ranges whose sizes differ by one at most.
struct EvenSplit {
  int count;
  int parts;

  int begin(int part) const { return part * (count / parts) + std::min(part, count % parts); }
  int size(int part) const { return count / parts + (part < count % parts); }
};

}  // namespace gradwire
