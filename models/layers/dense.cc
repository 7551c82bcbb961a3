#include "common/base/error.h"
#include "models/layers/layer.h"

namespace gradwire {
namespace {

// (N, inputs) to (N, outputs).
class DenseLayer : public Layer {
 public:
  DenseLayer(const DenseSpec& spec, int inputs)
      : shape_{inputs, spec.outputs},
        tensors_(WeightAndBias(spec.name, {spec.outputs, inputs}, spec.weight_stddev, spec.weight,
                               spec.bias)) {}

  ImageShape output() const override { return {1, 1, shape_.outputs}; }
  std::vector<TensorSpec> tensors() const override { return tensors_; }
  size_t ScratchSize(const Backend& backend, int batch) const override {
    return backend.DenseScratch(shape_, batch);
  }
  bool AbsorbRelu() override { return shape_.relu = true; }

  void Forward(const PassContext& pass, const Operands& io) const override {
    pass.backend.DenseForward(shape_, io);
  }
  void Backward(const PassContext& pass, const Operands& io) const override {
    pass.backend.DenseBackward(shape_, io);
  }

 private:
  DenseShape shape_;
  std::vector<TensorSpec> tensors_;
};

}  // namespace

std::unique_ptr<Layer> MakeLayer(const DenseSpec& spec, const LayerPlace& place) {
  if (spec.outputs < 1) throw InputError("a dense layer has no outputs; give it at least one");
  RequireInRange("an output count", spec.outputs, 1, kLargestExtent);
  if (place.input.height != 1 || place.input.width != 1) {
    throw InputError("a dense layer is given a {}x{} image; flatten it first", place.input.height,
                     place.input.width);
  }
  return std::make_unique<DenseLayer>(spec, place.input.channels);
}

}  // namespace gradwire
