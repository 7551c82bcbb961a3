#include "models/layers/tensors.h"

namespace gradwire {
namespace {

// (N, inputs) to (N, outputs).
class DenseLayer : public Layer {
 public:
  DenseLayer(const LayerSpec& spec, const DenseShape& shape)
      : shape_(shape), tensors_(WeightAndBias(spec, {shape.outputs, shape.inputs})) {}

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

std::unique_ptr<Layer> MakeDense(const LayerSpec& spec, const LayerPlace& place) {
  const int outputs = RequiredSetting("outputs", spec.dense().has_outputs(), spec.dense().outputs(),
                                      kLargestExtent);
  if (place.input.height != 1 || place.input.width != 1) {
    throw InputError("a dense layer is given a {}x{} image; flatten it first", place.input.height,
                     place.input.width);
  }
  return std::make_unique<DenseLayer>(spec, DenseShape{place.input.channels, outputs});
}

}  // namespace gradwire
