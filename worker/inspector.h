#pragma once

#include "common/job/plan.h"
#include "common/wire/wire.pb.h"
#include "models/network.h"

namespace gradwire {

// Looks inside the network during a few of a job's batches, for TensorBoard and the diagnoses. It
// only reads, so it changes no result.
class Inspector : private NetworkHooks {
 public:
  explicit Inspector(const wire::JobSpec& job);

  // Whether to inspect the slot whose forward pass had this score: at the job's interval, and when
  // the loss has leapt, since the next regular look might find only NaNs.
  bool Due(int64_t slot, const Score& score);

  // Runs the backward pass of that slot. The hooks see a tensor after it has been read here.
  wire::Inspection InspectBackward(Network& network, int64_t slot, const Score& score, float scale,
                                   NetworkHooks& hooks);

 private:
  void GradientReady(int tensor) override;
  wire::Distribution DistributionOfGradient(int tensor) const;

  const JobPlan plan_;
  const int64_t every_;
  const int threads_;
  double alarming_loss_ = 0;

  wire::Inspection inspection_;  // a member, so that the names are set only once
  double to_batch_mean_ = 1;
  NetworkHooks* hooks_ = nullptr;
  const Network* network_ = nullptr;
};

}  // namespace gradwire
