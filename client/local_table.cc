#include <utility>

#include "client/tables.h"
#include "common/wire/conversions.h"
#include "optim/model_optimizer.h"

namespace gradwire {
namespace {

class LocalTable : public SteppedTable {
 public:
  LocalTable(const Declaration& declaration, FloatBuffer gradient, FloatBuffer values,
             std::vector<int64_t> updates)
      : SteppedTable(declaration, gradient.span(), values.span()),
        optimizer_(spec().config(), TensorsOf(spec())),
        flat_gradient_(std::move(gradient)),
        flat_values_(std::move(values)),
        updates_(std::move(updates)) {
    updates_.resize(spec().tensors_size());
    numbers_.resize(spec().tensors_size());
  }

  void Release() override {}

 private:
  void Send(int tensor, double rate, bool skipped) override {
    numbers_[tensor] = skipped ? 0 : ++updates_[tensor];
    if (tensor > 0) return;
    const size_t size = flat_gradient_.size();
    const float* all = flat_gradient_.data();
    optimizer_.Apply(0, {rate, steps() + 1, size, size, flat_values_.data(), flat_values_.data()},
                     {&all, 1}, 0, numbers_);
  }
  void AskForValues() override {}
  void AwaitValues(bool /*stepped*/) override {}
  void AwaitSlowerRanks() override {}

  OptimizerState CopyState() override {
    OptimizerState state{.updates = updates_};
    const size_t size = flat_gradient_.size();
    for (size_t at = size; at < flat_values_.size(); at += size)
      state.arrays.emplace_back(flat_values_.data() + at, flat_values_.data() + at + size);
    return state;
  }

  const ModelOptimizer optimizer_;
  FloatBuffer flat_gradient_;
  FloatBuffer flat_values_;       // the weights, then the optimizer's arrays
  std::vector<int64_t> updates_;  // by tensor
  std::vector<int64_t> numbers_;  // of this step's update, by tensor
};

}  // namespace

std::unique_ptr<SteppedTable> MakeLocalTable(const Declaration& declaration,
                                             const std::vector<Tensor>& tensors,
                                             const OptimizerState& state) {
  const size_t size = TotalSize(TensorsOf(declaration.spec));
  FloatBuffer values(size * (1 + declaration.state_arrays()));
  CopyInitialValues(declaration, tensors, values.span());
  for (size_t array = 0; array < state.arrays.size(); ++array)
    std::ranges::copy(state.arrays[array], values.data() + (array + 1) * size);
  return std::make_unique<LocalTable>(declaration, FloatBuffer(size), std::move(values),
                                      state.updates);
}

}  // namespace gradwire
