#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "common/job/plan.h"
#include "common/wire/payload.h"
#include "common/wire/wire.pb.h"
#include "optim/factor_product.h"

namespace gradwire {

// Holds the strips that have arrived before the pushes or answers that need them. One thread at a
// time may call it.
class StripStore {
 public:
  explicit StripStore(const wire::JobSpec& job);

  // Returns false if the job has no such strip. If a strip arrives twice, sync mode keeps the first
  // copy, so that all chunks use the same values. The other modes keep the last, which comes from
  // the worker that has taken over the rank.
  bool Add(const wire::Strip& strip, Payload values);
  // Returns the tensor's strips for the slot, or nothing if any is missing.
  std::optional<Strips> Find(int tensor, int64_t slot) const;

  void EraseSlot(int64_t slot);
  // Erases the tensor's strips that are not of this step.
  void KeepOnly(int tensor, int64_t step);

 private:
  const JobPlan plan_;
  std::vector<int> inputs_;                           // by tensor; 0 if it is not factored
  std::map<std::pair<int64_t, int>, Strips> strips_;  // by slot and tensor
};

}  // namespace gradwire
