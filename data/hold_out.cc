#include "data/hold_out.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "common/base/random.h"
#include "common/job/example_order.h"

namespace gradwire {
namespace {

class Part : public Dataset {
 public:
  Part(std::shared_ptr<const Dataset> all, std::vector<int32_t> indices)
      : all_(std::move(all)), indices_(std::move(indices)), fingerprint_(all_->fingerprint()) {
    for (const int32_t index : indices_) fingerprint_ = RandomBits(fingerprint_, index);
  }

  int64_t size() const override { return std::ssize(indices_); }
  ImageShape shape() const override { return all_->shape(); }
  int classes() const override { return all_->classes(); }
  uint64_t fingerprint() const override { return fingerprint_; }
  bool streams() const override { return all_->streams(); }
  int32_t Read(int64_t index, std::span<float> values) const override {
    return all_->Read(indices_[index], values);
  }
  void Anticipate(int64_t index) const override { all_->Anticipate(indices_[index]); }

 private:
  const std::shared_ptr<const Dataset> all_;
  const std::vector<int32_t> indices_;
  uint64_t fingerprint_;
};

}  // namespace

std::vector<HoldOut::Use> HoldOut::UsesOf(int64_t examples) const {
  std::vector<Use> uses(examples, kTraining);
  const ExampleOrder order(examples, RandomKey(seed, RandomUse::kHoldOut), 0);
  int64_t taken = 0;
  for (const auto& [share, use] : {std::pair{test_share, kTest}, {validation_share, kValidation}}) {
    if (share == 0) continue;
    const int64_t wanted =
        std::max<int64_t>(1, std::llround(share * static_cast<double>(examples)));
    for (const int64_t end = std::min(taken + wanted, examples - 1); taken < end; ++taken)
      uses[order[taken]] = use;
  }
  return uses;
}

std::shared_ptr<const Dataset> PartOf(std::shared_ptr<const Dataset> all,
                                      const std::vector<HoldOut::Use>& uses, HoldOut::Use use) {
  std::vector<int32_t> indices;
  for (int32_t index = 0; index < std::ssize(uses); ++index) {
    if (uses[index] == use) indices.push_back(index);
  }
  if (indices.empty()) return nullptr;
  if (indices.size() == uses.size()) return all;
  return std::make_shared<Part>(std::move(all), std::move(indices));
}

std::shared_ptr<const Dataset> Unsorted(std::shared_ptr<const Dataset> data) {
  constexpr int64_t kProbes = 32;
  std::vector<float> values(data->shape().size());
  std::vector<int32_t> labels(kProbes);
  for (int64_t i = 0; i < kProbes; ++i)
    labels[i] = data->Read(i * (data->size() - 1) / (kProbes - 1), values);
  const bool sorted =
      std::ranges::is_sorted(labels) || std::ranges::is_sorted(labels, std::greater());
  if (!sorted || labels.front() == labels.back()) return data;
  const ExampleOrder order(data->size(), 0, 0);
  std::vector<int32_t> indices(data->size());
  for (int32_t i = 0; i < std::ssize(indices); ++i) indices[i] = static_cast<int32_t>(order[i]);
  return std::make_shared<Part>(std::move(data), std::move(indices));
}

}  // namespace gradwire
