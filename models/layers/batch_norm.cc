#include <cmath>

#include "common/base/error.h"
#include "models/layers/layer.h"

namespace gradwire {
namespace {

// (N, H, W, C) to the same shape. Each value of a vector is a channel.
class BatchNormLayer : public Layer {
 public:
  BatchNormLayer(const BatchNormSpec& spec, ImageShape input) : shape_{input, spec.epsilon} {
    const std::string prefix = spec.name.empty() ? "" : spec.name + ".";
    const std::vector<int64_t> shape = {input.channels};
    const auto constant = [&](const char* name, float value) {
      return TensorSpec{.name = prefix + name, .shape = shape, .initial_mean = value};
    };
    const auto running = [&](const char* name, float value) {
      TensorSpec tensor = constant(name, value);
      tensor.rate_factor = spec.momentum;
      tensor.decay_factor = 0;
      tensor.statistic = true;
      return tensor;
    };
    tensors_ = {WithSettings(constant("weight", 1), spec.weight, shape),
                WithSettings(constant("bias", 0), spec.bias, shape), running("running_mean", 0),
                running("running_var", 1)};
  }

  ImageShape output() const override { return shape_.image; }
  std::vector<TensorSpec> tensors() const override { return tensors_; }
  size_t SavedSize(int /*batch*/) const override { return size_t{2} * shape_.image.channels; }
  bool AbsorbRelu() override { return shape_.relu = true; }

  void Forward(const PassContext& pass, const Operands& io) const override {
    pass.backend.BatchNormForward(shape_, pass.training, io);
  }
  void Backward(const PassContext& pass, const Operands& io) const override {
    pass.backend.BatchNormBackward(shape_, pass.share, io);
  }

 private:
  BatchNormShape shape_;
  std::vector<TensorSpec> tensors_;
};

}  // namespace

std::unique_ptr<Layer> MakeLayer(const BatchNormSpec& spec, const LayerPlace& place) {
  RequireInRange("a batch normalisation's channel count", place.input.channels, 1, kLargestExtent);
  if (!(spec.momentum >= 0 && spec.momentum <= 1)) {
    throw InputError("a batch normalisation's momentum of {} is out of range; use 0 to 1",
                     spec.momentum);
  }
  if (!(spec.epsilon > 0 && std::isnormal(spec.epsilon))) {
    throw InputError(
        "a batch normalisation's epsilon of {} is out of range; use a finite number above 0",
        spec.epsilon);
  }
  return std::make_unique<BatchNormLayer>(spec, place.input);
}

}  // namespace gradwire
