#pragma once

#include <memory>
#include <span>

#include "common/wire/wire.pb.h"
#include "optim/model_optimizer.h"
#include "worker/learner.h"

namespace gradwire {

// Single mode's stand-in for the servers. It sums a step's gradients in order and applies them.
class Updater {
 public:
  virtual ~Updater() = default;

  // Is called during each of the learner's GradientReady() calls.
  virtual void OnGradientReady(int /*tensor*/) {}
  // Update() follows the backward pass of a step's last slot, and Accumulate() that of any other.
  virtual void Accumulate() = 0;
  virtual void Update(double learning_rate, int64_t number) = 0;

  // Waits until the updates so far are made.
  virtual void Finish() {}
  // Does the same, and brings the host's values up to date.
  virtual void CopyWeightsToHost() {}
};

// All of these must outlive the updater.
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
