#include "optim/strip_store.h"

#include <algorithm>

#include "common/wire/conversions.h"

namespace gradwire {

StripStore::StripStore(const wire::JobSpec& job) : plan_(PlanOf(job)) {
  for (const wire::JobSpec::Tensor& tensor : job.tensors()) {
    inputs_.push_back(tensor.factored() ? static_cast<int>(tensor.shape(1)) : 0);
  }
}

bool StripStore::Add(const wire::Strip& strip, Payload values) {
  if (strip.tensor() >= inputs_.size() || strip.slot() < 0 || strip.slot() >= plan_.TotalSlots()) {
    return false;
  }
  const int inputs = inputs_[strip.tensor()];
  const auto examples = static_cast<int>(plan_.ExamplesOf(strip.slot()).count);
  if (strip.index() < 0 || strip.index() >= StripCount(inputs) ||
      values.size() != StripSize(inputs, strip.index(), examples)) {
    return false;
  }
  Strips& strips = strips_[{strip.slot(), strip.tensor()}];
  strips.resize(StripCount(inputs));
  if (!strips[strip.index()] || plan_.AppliesOnArrival())
    strips[strip.index()] = std::move(values).ToShared();
  return true;
}

std::optional<Strips> StripStore::Find(int tensor, int64_t slot) const {
  const auto found = strips_.find({slot, tensor});
  if (found == strips_.end() || std::ranges::count(found->second, nullptr) > 0) return std::nullopt;
  return found->second;
}

void StripStore::EraseSlot(int64_t slot) {
  strips_.erase(strips_.lower_bound({slot, 0}), strips_.lower_bound({slot + 1, 0}));
}

void StripStore::KeepOnly(int tensor, int64_t step) {
  std::erase_if(strips_, [&](const auto& entry) {
    return entry.first.second == tensor && plan_.StepOf(entry.first.first) != step;
  });
}

}  // namespace gradwire
