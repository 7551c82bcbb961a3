#include <algorithm>

#include "common/base/error.h"
#include "models/layers/layer.h"

namespace gradwire {
namespace {

// (N, H, W, C) to (N, H', W', filters).
class ConvolutionLayer : public Layer {
 public:
  ConvolutionLayer(const ConvolutionSpec& spec, ImageShape input)
      : shape_{input, spec.filters, spec.kernel, spec.stride, spec.padding},
        tensors_(WeightAndBias(spec.name, {spec.filters, input.channels, spec.kernel, spec.kernel},
                               spec.weight_stddev, spec.weight, spec.bias)) {}

  ImageShape output() const override { return shape_.output(); }
  std::vector<TensorSpec> tensors() const override { return tensors_; }
  size_t ScratchSize(const Backend& backend, int batch) const override {
    return backend.ConvolutionScratch(shape_, batch);
  }
  bool AbsorbRelu() override { return shape_.relu = true; }

  void Forward(const PassContext& pass, const Operands& io) const override {
    pass.backend.ConvolutionForward(shape_, io);
  }
  void Backward(const PassContext& pass, const Operands& io) const override {
    pass.backend.ConvolutionBackward(shape_, io);
  }

 private:
  ConvolutionShape shape_;
  std::vector<TensorSpec> tensors_;
};

}  // namespace

std::unique_ptr<Layer> MakeLayer(const ConvolutionSpec& spec, const LayerPlace& place) {
  if (std::min({spec.filters, spec.kernel, spec.stride}) < 1 || spec.padding < 0) {
    throw InputError(
        "a convolution's size is out of range; use filters, kernel and stride of at least 1 and "
        "padding of at least 0");
  }
  if (spec.kernel > std::min(place.input.height, place.input.width) + 2 * spec.padding) {
    throw InputError("a kernel of {} does not fit the {}x{} input; shrink it or add padding",
                     spec.kernel, place.input.height, place.input.width);
  }
  return std::make_unique<ConvolutionLayer>(spec, place.input);
}

}  // namespace gradwire
