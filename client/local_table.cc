#include <utility>

#include "client/tables.h"
#include "common/wire/conversions.h"
#include "ps/optimizers/optimizer.h"

namespace gradwire {
namespace {

class LocalTable : public SteppedTable {
 public:
  LocalTable(const Declaration& declaration, std::unique_ptr<Optimizer> optimizer,
             FloatBuffer gradient, FloatBuffer values)
      : SteppedTable(declaration, gradient.span(), values.span()),
        optimizer_(std::move(optimizer)),
        flat_gradient_(std::move(gradient)),
        flat_values_(std::move(values)) {}

 private:
  void Send(int tensor, double rate) override {
    if (tensor > 0) return;
    const size_t size = flat_gradient_.size();
    const float* all = flat_gradient_.data();
    optimizer_->Apply({rate, steps() + 1, size, size, flat_values_.data(), flat_values_.data()},
                      {&all, 1});
  }
  void AskForValues() override {}
  void AwaitValues(bool /*stepped*/) override {}

  const std::unique_ptr<const Optimizer> optimizer_;
  FloatBuffer flat_gradient_;
  FloatBuffer flat_values_;  // then the optimizer's arrays
};

}  // namespace

std::unique_ptr<SteppedTable> MakeLocalTable(const Declaration& declaration,
                                             const std::vector<Tensor>& tensors) {
  std::unique_ptr<Optimizer> optimizer = MakeOptimizer(declaration.spec.config());
  const size_t size = TotalSize(TensorsOf(declaration.spec));
  FloatBuffer values(size * (1 + optimizer->state_arrays()));
  CopyInitialValues(tensors, values.span());
  return std::make_unique<LocalTable>(declaration, std::move(optimizer), FloatBuffer(size),
                                      std::move(values));
}

}  // namespace gradwire
