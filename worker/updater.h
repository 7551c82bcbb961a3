#pragma once

#include <memory>
#include <span>

#include "common/wire/wire.pb.h"
#include "optim/model_optimizer.h"
#include "worker/learner.h"

namespace gradwire {

// Single mode's stand-in for the servers: it sums a step's gradients in slot order and applies
// them.
class Updater {
 public:
  virtual ~Updater() = default;

  // During each of the learner's GradientReady() calls.
  virtual void OnGradientReady(int /*tensor*/) {}
  // After the backward pass of each slot but a step's last, and after its last.
  virtual void Accumulate() = 0;
  virtual void Update(double learning_rate, int64_t number) = 0;

  // Waits until the updates so far are made.
  virtual void Finish() {}
  // The same, and that the host's values show them.
  virtual void CopyWeightsToHost() {}
};

// All of them outlive the updater.
struct UpdaterParts {
  const wire::JobSpec& job;
  const ModelOptimizer& optimizer;
  const Learner& learner;
  std::span<float> values;  // the flat weights, then the optimizer's arrays
  std::span<const float> gradient;
};

std::unique_ptr<Updater> MakeHostUpdater(const UpdaterParts& parts);
std::unique_ptr<Updater> MakeDeviceUpdater(const UpdaterParts& parts, gpu::Device& device);

}  // namespace gradwire
