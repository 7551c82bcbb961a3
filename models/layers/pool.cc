#include <algorithm>
#include <limits>

#include "common/base/error.h"
#include "models/layers/layer.h"

namespace gradwire {
namespace {

// (N, H, W, C) to (N, H', W', C).
class MaxPoolLayer : public Layer {
 public:
  explicit MaxPoolLayer(const PoolShape& shape) : shape_(shape) {}

  ImageShape output() const override { return shape_.output(); }
  size_t SavedSize(int batch) const override { return batch * output().size(); }

  void Forward(const PassContext& pass, const Operands& io) const override {
    pass.backend.MaxPoolForward(shape_, io);
  }
  void Backward(const PassContext& pass, const Operands& io) const override {
    pass.backend.MaxPoolBackward(shape_, io);
  }

 private:
  PoolShape shape_;
};

// (N, H, W, C) to (N, H', W', C).
class AveragePoolLayer : public Layer {
 public:
  explicit AveragePoolLayer(const PoolShape& shape) : shape_(shape) {}

  ImageShape output() const override { return shape_.output(); }

  void Forward(const PassContext& pass, const Operands& io) const override {
    pass.backend.AveragePoolForward(shape_, io);
  }
  void Backward(const PassContext& pass, const Operands& io) const override {
    pass.backend.AveragePoolBackward(shape_, io);
  }

 private:
  PoolShape shape_;
};

template <typename Spec>
PoolShape FittingPool(const Spec& spec, ImageShape input) {
  RequireInRange("a pool's window", spec.window, 1, kLargestWindow);
  RequireInRange("a pool's stride", spec.stride, 1, kLargestWindow);
  RequireInRange("a pool's padding", spec.padding, 0, spec.window / 2);
  RequireImageInRange(input);
  const int overhang = spec.round_up ? spec.stride - 1 : 0;
  if (spec.window > std::min(input.height, input.width) + 2 * spec.padding + overhang) {
    throw InputError("a pool's window of {} does not fit the {}x{} input; shrink it", spec.window,
                     input.height, input.width);
  }
  const PoolShape shape{input, spec.window, spec.stride, spec.padding, spec.round_up};
  RequireImageInRange(shape.output());
  return shape;
}

}  // namespace

std::unique_ptr<Layer> MakeLayer(const MaxPoolSpec& spec, const LayerPlace& place) {
  const PoolShape shape = FittingPool(spec, place.input);
  // A winner's place is saved in a float.
  if (place.input.width > (1 << std::numeric_limits<float>::digits) / spec.window) {
    throw InputError("a pool's window of {} is too large for {} columns; shrink it", spec.window,
                     place.input.width);
  }
  return std::make_unique<MaxPoolLayer>(shape);
}

std::unique_ptr<Layer> MakeLayer(const AveragePoolSpec& spec, const LayerPlace& place) {
  return std::make_unique<AveragePoolLayer>(FittingPool(spec, place.input));
}

}  // namespace gradwire
