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

// The strips that have come ahead of the pushes or answers that need them.
class StripStore {
 public:
  explicit StripStore(const wire::JobSpec& job);

  // In sync mode the first copy of a strip stays, so that all chunks get the same; else the last,
  // which is that of a rank's new holder. Returns false if the job has no such strip.
  bool Add(const wire::Strip& strip, Payload values);
  // Nothing unless all of them are here.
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
