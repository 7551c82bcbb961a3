#include "common/checkpoint/checkpoint_writer.h"

#include <chrono>
#include <utility>

#include <algorithm>
#include <bit>
#include <cmath>
#include "common/base/console.h"
#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/config/job_config.h"
#include "common/files/safetensors.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

void RequireFinite(std::span<const float> values, int64_t step) {
  constexpr uint32_t kExponent = 0x7f80'0000;
  uint32_t bad = 0;  // without a branch, so that the loop is vectorised
  for (const float value : values) bad |= (std::bit_cast<uint32_t>(value) & kExponent) == kExponent;
  if (bad == 0) return;
  const auto finite = [](float value) { return std::isfinite(value); };
  throw Diverged("a weight", *std::ranges::find_if_not(values, finite), step);
}

}  // namespace

CheckpointWriter::CheckpointWriter(const wire::JobSpec& job, RunRecorder& recorder,
                                   int64_t first_step)
    : job_(job), recorder_(recorder), folder_(recorder.directory()), saved_step_(first_step) {}

bool CheckpointWriter::Due() const {
  const JobConfig& config = job_.config();
  return !config.has_checkpoint_every() && !busy() &&
         Now() - last_ended_at_ >= config.checkpoint_seconds();
}

bool CheckpointWriter::Lacks(int64_t step, bool slots_beyond) const {
  return SavesCheckpoints(job_.config()) && (step > saved_step_ || slots_beyond);
}

void CheckpointWriter::Start(State state) {
  checkpoint::Manifest manifest;
  *manifest.mutable_job() = job_;
  manifest.set_arrays(state.arrays);
  manifest.set_step(state.step);
  manifest.mutable_applied()->Add(state.applied.begin(), state.applied.end());
  *manifest.mutable_totals() = std::move(state.totals);
  writing_step_ = state.step;
  writing_ = std::async(std::launch::async,
                        [this, manifest, state = std::move(state)] { Write(manifest, state); });
}

// The model first: if the disk has room for only one of them, it is the one that matters.
void CheckpointWriter::Write(const checkpoint::Manifest& manifest, const State& state) {
  writing_checkpoint_ = false;
  const auto weights = std::span(state.values).first(state.values.size() / state.arrays);
  for (const std::span<const float> piece : state.values) RequireFinite(piece, state.step);
  if (state.as_model) {
    WriteSafetensors(recorder_.directory().model(), TensorsOf(manifest.job()), weights);
  }
  writing_checkpoint_ = state.as_checkpoint;
  if (!state.as_checkpoint) return;
  folder_.Save(manifest, state.values, manifest.job().config().keep_checkpoints());
}

void CheckpointWriter::Poll(double seconds) {
  if (!busy() ||
      writing_.wait_for(std::chrono::duration<double>(seconds)) != std::future_status::ready) {
    return;
  }
  last_ended_at_ = Now();
  const std::optional<Error> error = ErrorFrom([&] { writing_.get(); });
  if (!error && !writing_checkpoint_) return;
  if (!error) {
    saved_step_ = writing_step_;
    return recorder_.OnSaved(saved_step_, folder_.PathOf(saved_step_));
  }
  const JobConfig& config = job_.config();
  if (!writing_checkpoint_ || config.has_checkpoint_every() || config.has_checkpoint_seconds()) {
    throw Error(*error);
  }
  recorder_.OnEvent("save_failed",
                    fmt::format("step {} is not saved: {}", writing_step_, error->what()));
}

void SaveBeforeEnding(const Error& cause, const std::function<void()>& save) {
  if (IsDivergence(cause)) return;
  if (const std::optional<Error> error = ErrorFrom(save)) {
    Say(fmt::format("The last steps are not saved: {}", error->what()));
  }
}

}  // namespace gradwire
