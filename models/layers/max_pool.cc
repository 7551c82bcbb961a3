#include <algorithm>

#include "common/base/error.h"
#include "models/layers/layer.h"

namespace gradwire {
namespace {

// (N, H, W, C) to (N, H', W', C). Rows and columns that fill no window are left out.
class MaxPoolLayer : public Layer {
 public:
  explicit MaxPoolLayer(const PoolShape& shape) : shape_(shape) {}

  ImageShape output() const override { return shape_.output(); }
  bool needs_saved() const override { return true; }

  void Forward(const PassContext& pass, const Operands& io) const override {
    pass.backend.MaxPoolForward(shape_, io);
  }
  void Backward(const PassContext& pass, const Operands& io) const override {
    pass.backend.MaxPoolBackward(shape_, io);
  }

 private:
  PoolShape shape_;
};

}  // namespace

std::unique_ptr<Layer> MakeLayer(const MaxPoolSpec& spec, const LayerPlace& place) {
  if (spec.window < 1 || spec.stride < 1) {
    throw InputError("a pool's size is out of range; use a window and a stride of at least 1");
  }
  if (spec.window > std::min(place.input.height, place.input.width)) {
    throw InputError("a pool's window of {} does not fit the {}x{} input; shrink it", spec.window,
                     place.input.height, place.input.width);
  }
  return std::make_unique<MaxPoolLayer>(PoolShape{place.input, spec.window, spec.stride});
}

}  // namespace gradwire
