#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <functional>
#include "common/base/clock.h"
#include "common/checkpoint/checkpoint_folder.h"
#include "common/telemetry/run_recorder.h"

namespace gradwire {

// Writes a job's checkpoints and its final model on another thread, one state at a time, and tells
// the recorder how each has ended. One thread calls it. Its destructor waits for a write.
class CheckpointWriter {
 public:
  // A job's state after `step` steps.
  struct State {
    int64_t step = 0;
    int arrays = 1;
    bool as_model = false;
    bool as_checkpoint = true;
    std::vector<wire::Applied> applied;
    checkpoint::Totals totals;
    std::vector<std::span<const float>> values;
    std::shared_ptr<void> owner;  // of `values`, which it keeps as they are
  };

  // `job` and `recorder` must outlive it. The job goes on from `first_step`.
  CheckpointWriter(const wire::JobSpec& job, RunRecorder& recorder, int64_t first_step);

  // Whether the job saves by the clock, and the time has come. It stays so until Start().
  bool Due() const;
  // Whether the job saves at all, and has no checkpoint of this state.
  bool Lacks(int64_t step, bool slots_beyond = false) const;

  // Only while not busy().
  void Start(State state);
  bool busy() const { return writing_.valid(); }

  // Waits up to `seconds` for the write. If it has failed it throws its Error, as for a value that
  // is not finite. But a job that was not asked for checkpoints goes on if the disk refuses one.
  void Poll(double seconds = 0);

 private:
  void Write(const checkpoint::Manifest& manifest, const State& state);

  const wire::JobSpec& job_;
  RunRecorder& recorder_;
  const CheckpointFolder folder_;
  int64_t saved_step_;
  int64_t writing_step_ = 0;
  bool writing_checkpoint_ = false;  // the thread's, until it has ended
  double last_ended_at_ = Now();
  std::future<void> writing_;
};

// Runs `save` for a job that `cause` has ended, unless its numbers are the cause. A failure to save
// is only said, as `cause` is the error to tell.
void SaveBeforeEnding(const Error& cause, const std::function<void()>& save);

}  // namespace gradwire
