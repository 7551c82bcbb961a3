#include <cmath>

#include "common/base/error.h"
#include "models/layers/layer.h"

namespace gradwire {
namespace {

// (N, H, W, C) to the same shape.
class LrnLayer : public Layer {
 public:
  explicit LrnLayer(const LrnShape& shape) : shape_(shape) {}

  ImageShape output() const override { return shape_.image; }
  size_t SavedSize(int batch) const override { return batch * output().size(); }

  void Forward(const PassContext& pass, const Operands& io) const override {
    pass.backend.LrnForward(shape_, io);
  }
  void Backward(const PassContext& pass, const Operands& io) const override {
    pass.backend.LrnBackward(shape_, io);
  }

 private:
  LrnShape shape_;
};

}  // namespace

std::unique_ptr<Layer> MakeLayer(const LrnSpec& spec, const LayerPlace& place) {
  RequireInRange("an LRN's size", spec.size, 1, kLargestWindow);
  if (!(spec.alpha >= 0 && spec.beta >= 0 && std::isfinite(spec.alpha + spec.beta))) {
    throw InputError(
        "an LRN's alpha of {} or beta of {} is out of range; use finite numbers of at least 0",
        spec.alpha, spec.beta);
  }
  if (!(spec.bias > 0 && std::isnormal(spec.bias))) {
    throw InputError("an LRN's bias of {} is out of range; use a finite number above 0", spec.bias);
  }
  return std::make_unique<LrnLayer>(
      LrnShape{place.input, spec.size, spec.alpha, spec.beta, spec.bias});
}

}  // namespace gradwire
