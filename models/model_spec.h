// A model as plain data: a chain of layers that ends in one score per class.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "common/tensors/batch.h"
#include "common/tensors/tensor_spec.h"

namespace gradwire {

// A layer with weights owns the tensors NAME.weight and NAME.bias, or weight and bias if its name
// is empty. Unless their settings say otherwise, weights start normally distributed and biases at
// zero. A `weight_stddev` of kHeNormal stands for sqrt(2 / inputs per output).
inline constexpr float kHeNormal = -1;

struct TensorSettings {
  enum class Start { kLayersOwn, kGiven, kHe, kXavier };

  Start start = Start::kLayersOwn;
  Spread spread = Spread::kNormal;
  float mean = 0;    // if kGiven
  float stddev = 0;  // the same
  float rate_factor = 1;
  float decay_factor = 1;
};

struct ConvolutionSpec {
  static constexpr const char* kKind = "Convolution";
  std::string name;
  int filters = 1;
  int kernel = 1;  // the side of a square filter
  int stride = 1;
  int padding = 0;  // zeros on each side
  float weight_stddev = kHeNormal;
  int groups = 1;  // each filter sees only its own group of the input channels
  TensorSettings weight;
  TensorSettings bias;
};

// Takes a vector: an image must pass through a FlattenSpec first.
struct DenseSpec {
  static constexpr const char* kKind = "Dense";
  std::string name;
  int outputs = 1;
  float weight_stddev = kHeNormal;
  TensorSettings weight;
  TensorSettings bias;
};

struct MaxPoolSpec {
  static constexpr const char* kKind = "MaxPool";
  int window = 2;
  int stride = 2;
  int padding = 0;
  bool round_up = false;  // PyTorch's ceil_mode
};

// As PyTorch's, which counts the padding in a window's size.
struct AveragePoolSpec {
  static constexpr const char* kKind = "AveragePool";
  int window = 2;
  int stride = 2;
  int padding = 0;
  bool round_up = false;
};

// Local response normalisation, as PyTorch's: x / (bias + alpha * mean of nearby channels'
// x^2)^beta.
struct LrnSpec {
  static constexpr const char* kKind = "Lrn";
  int size = 5;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;
};

// As PyTorch's, over each batch by itself. It also owns NAME.running_mean and NAME.running_var.
struct BatchNormSpec {
  static constexpr const char* kKind = "BatchNorm";
  std::string name;
  float momentum = 0.1F;
  float epsilon = 1e-5F;
  TensorSettings weight;
  TensorSettings bias;
};

struct ReluSpec {
  static constexpr const char* kKind = "Relu";
};

struct DropoutSpec {
  static constexpr const char* kKind = "Dropout";
  float rate = 0;  // the share dropped, in [0, 1)
};

// Turns an image into a vector in PyTorch's order: channel, row, column.
struct FlattenSpec {
  static constexpr const char* kKind = "Flatten";
};

using LayerSpec = std::variant<ConvolutionSpec, DenseSpec, MaxPoolSpec, ReluSpec, DropoutSpec,
                               FlattenSpec, AveragePoolSpec, LrnSpec, BatchNormSpec>;

struct ModelSpec {
  std::string name;
  ImageShape input;
  int classes = 0;
  std::vector<LayerSpec> layers;
};

// The model's parameters, first layer first. Throws an InputError that names the layer if one does
// not fit its input.
std::vector<TensorSpec> TensorsOf(const ModelSpec& model);

// A layer as people see it.
struct LayerOutline {
  std::string name;  // its own, or one like "relu_2"; distinct within the model
  std::string kind;
  ImageShape output;
  int tensors = 0;
};

std::vector<LayerOutline> OutlineOf(const ModelSpec& model);

}  // namespace gradwire
