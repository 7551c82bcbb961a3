#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/kernels/backend.h"
#include "models/model_spec.h"

namespace gradwire {

// What all the layers of one pass share.
struct PassContext {
  const Backend& backend;
  bool training;
  std::span<const uint64_t> noise_keys;  // (N)
  float share = 0;  // in a backward pass, the batch's share of the examples of its update
};

// One step of a model. A layer holds shapes and settings only: the network owns every array, and
// the back end does the arithmetic.
class Layer {
 public:
  virtual ~Layer() = default;

  virtual ImageShape output() const = 0;
  // None, or a weight and a bias, which a running mean and a running variance may follow.
  virtual std::vector<TensorSpec> tensors() const { return {}; }
  // Whether the output is the input under another shape, so that the layer need not run.
  virtual bool is_view() const { return false; }
  virtual size_t SavedSize(int /*batch*/) const { return 0; }
  virtual size_t ScratchSize(const Backend& /*backend*/, int /*batch*/) const { return 0; }
  // Returns whether the layer applies a ReLU to its output from now on.
  virtual bool AbsorbRelu() { return false; }

  virtual void Forward(const PassContext& pass, const Operands& io) const = 0;
  // Not called on a layer that has neither weights nor an input gradient to compute.
  virtual void Backward(const PassContext& pass, const Operands& io) const = 0;
};

// Where a layer stands in its model.
struct LayerPlace {
  ImageShape input;
  int index = 0;           // in ModelSpec::layers
  Layer* below = nullptr;  // null if `input` is the model's
};

// Each returns null if nothing is left for the layer to do, and throws an InputError if it does not
// fit its place.
std::unique_ptr<Layer> MakeLayer(const ConvolutionSpec& spec, const LayerPlace& place);
std::unique_ptr<Layer> MakeLayer(const DenseSpec& spec, const LayerPlace& place);
std::unique_ptr<Layer> MakeLayer(const MaxPoolSpec& spec, const LayerPlace& place);
std::unique_ptr<Layer> MakeLayer(const ReluSpec& spec, const LayerPlace& place);
std::unique_ptr<Layer> MakeLayer(const DropoutSpec& spec, const LayerPlace& place);
std::unique_ptr<Layer> MakeLayer(const FlattenSpec& spec, const LayerPlace& place);
std::unique_ptr<Layer> MakeLayer(const AveragePoolSpec& spec, const LayerPlace& place);
std::unique_ptr<Layer> MakeLayer(const LrnSpec& spec, const LayerPlace& place);
std::unique_ptr<Layer> MakeLayer(const BatchNormSpec& spec, const LayerPlace& place);

// Within these limits, no kernel's arithmetic on shapes overflows.
inline constexpr int kLargestWindow = 1024;     // also of a stride and of padding
inline constexpr int kLargestExtent = 1 << 24;  // a side in pixels, filters or outputs

// Throws an InputError unless `value` is in [least, most]. `what` is like "a pool's stride".
void RequireInRange(std::string_view what, int value, int least, int most);
// Throws an InputError if a convolution or a pool cannot take or yield such images.
void RequireImageInRange(ImageShape image);

// The layers that compute `model`, first to last, without the loss.
std::vector<std::unique_ptr<Layer>> MakeLayers(const ModelSpec& model);

// The tensors of a layer whose weights have one output per index of their first dimension.
std::vector<TensorSpec> WeightAndBias(const std::string& layer_name,
                                      const std::vector<int64_t>& shape, float weight_stddev,
                                      const TensorSettings& weight = {},
                                      const TensorSettings& bias = {});

// `tensor` with those settings. `weight_shape` gives the fans.
TensorSpec WithSettings(TensorSpec tensor, const TensorSettings& settings,
                        const std::vector<int64_t>& weight_shape);

}  // namespace gradwire
