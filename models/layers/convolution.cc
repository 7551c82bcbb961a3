#include <algorithm>
#include <limits>

#include "common/base/error.h"
#include "models/layers/layer.h"

namespace gradwire {
namespace {

// (N, H, W, C) to (N, H', W', filters).
class ConvolutionLayer : public Layer {
 public:
  ConvolutionLayer(const ConvolutionSpec& spec, const ConvolutionShape& shape)
      : shape_(shape),
        tensors_(WeightAndBias(
            spec.name, {spec.filters, shape.group().input.channels, spec.kernel, spec.kernel},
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
  RequireInRange("a filter count", spec.filters, 1, kLargestExtent);
  RequireInRange("a kernel", spec.kernel, 1, kLargestWindow);
  RequireInRange("a stride", spec.stride, 1, kLargestWindow);
  RequireInRange("a padding", spec.padding, 0, kLargestWindow);
  RequireInRange("a group count", spec.groups, 1, kLargestExtent);
  RequireImageInRange(place.input);
  if (place.input.channels % spec.groups != 0 || spec.filters % spec.groups != 0) {
    throw InputError(
        "{} input channels and {} filters cannot be cut into {} equal groups; use a group count "
        "that divides both",
        place.input.channels, spec.filters, spec.groups);
  }
  if (spec.kernel > std::min(place.input.height, place.input.width) + 2 * spec.padding) {
    throw InputError("a kernel of {} does not fit the {}x{} input; shrink it or add padding",
                     spec.kernel, place.input.height, place.input.width);
  }
  const ConvolutionShape shape{.input = place.input,
                               .filters = spec.filters,
                               .kernel = spec.kernel,
                               .stride = spec.stride,
                               .padding = spec.padding,
                               .groups = spec.groups};
  RequireImageInRange(shape.output());
  if (shape.filter_size() > static_cast<size_t>(std::numeric_limits<int>::max() / spec.filters)) {
    throw InputError(
        "{} filters of {} weights each are too many; use fewer filters or a smaller kernel",
        spec.filters, shape.filter_size());
  }
  return std::make_unique<ConvolutionLayer>(spec, shape);
}

}  // namespace gradwire
