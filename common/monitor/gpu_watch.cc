#include "common/monitor/gpu_watch.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "common/base/clock.h"
#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/monitor/nvml.h"

namespace gradwire {
namespace {

constexpr std::chrono::milliseconds kGpuReadingPeriod{250};
constexpr double kGpuReadingLifetime = 2;
constexpr double kNvmlStartSeconds = 30;

std::atomic<int> threads_in_nvml = 0;

// exit() runs the library's destructors, which would wait for a call that hangs or free what it
// still uses. Exit handlers run newest first, so call this again after NVML may have added its own.
void SkipDestructorsIfInNvmlAtExit() {
  on_exit(
      [](int status, void* /*unused*/) {
        if (threads_in_nvml == 0) return;
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

}  // namespace

struct GpuWatch::Shared {
  struct Use {
    double sum = 0;
    int readings = 0;
  };

  void Run() {
    std::optional<Nvml> nvml;
    std::unique_lock lock(mutex);
    while (!ended && !error) {
      ++threads_in_nvml;  // under the lock, so that no call begins once the watch has ended
      lock.unlock();
      GpuSamples reading;
      std::optional<Error> failure = ErrorFrom([&] {
        if (!nvml) {
          nvml.emplace();
          SkipDestructorsIfInNvmlAtExit();
          nvml->Start();
          SkipDestructorsIfInNvmlAtExit();
        }
        reading = nvml->Read();
      });
      --threads_in_nvml;
      lock.lock();
      error = std::move(failure);
      Keep(std::move(reading));
      changed.notify_all();
      changed.wait_for(lock, kGpuReadingPeriod, [&] { return ended; });
    }
  }

  void Keep(GpuSamples reading) {
    latest = std::move(reading);
    read_at = Now();
    uses.resize(latest.size());
    for (const wire::HostSample::Gpu& gpu : latest) {
      if (!gpu.use_known()) continue;
      uses[gpu.index()].sum += gpu.use();
      ++uses[gpu.index()].readings;
    }
  }

  std::mutex mutex;  // never held during a call of NVML
  std::condition_variable changed;
  bool ended = false;
  std::optional<Error> error;
  GpuSamples latest;
  double read_at = 0;
  std::vector<Use> uses;  // since the last sample
};

GpuWatch::GpuWatch() : shared_(std::make_shared<Shared>()) {
  SkipDestructorsIfInNvmlAtExit();
  std::thread([shared = shared_] { shared->Run(); }).detach();
}

GpuWatch::~GpuWatch() {
  const std::lock_guard lock(shared_->mutex);
  shared_->ended = true;
  shared_->changed.notify_all();
}

int GpuWatch::AwaitGpus() {
  std::unique_lock lock(shared_->mutex);
  for (WaitTimer timer; timer.Waited() < kNvmlStartSeconds;) {
    if (const std::optional<Error>& error = shared_->error) throw Error(*error);
    if (!shared_->latest.empty()) return static_cast<int>(shared_->latest.size());
    ThrowIfStopped();
    shared_->changed.wait_for(lock, kGpuReadingPeriod);
  }
  throw JobError("NVIDIA's driver has not answered for {:g} s; check that nvidia-smi works",
                 kNvmlStartSeconds);
}

void GpuWatch::AddTo(wire::HostSample& sample) {
  const std::lock_guard lock(shared_->mutex);
  if (Now() - shared_->read_at > kGpuReadingLifetime) return;
  for (const wire::HostSample::Gpu& latest : shared_->latest) {
    wire::HostSample::Gpu& gpu = *sample.add_gpus() = latest;
    const Shared::Use use = std::exchange(shared_->uses[gpu.index()], {});
    if (gpu.use_known() && use.readings > 0) gpu.set_use(use.sum / use.readings);
  }
}

}  // namespace gradwire
