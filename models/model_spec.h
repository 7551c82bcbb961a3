// A model as plain data: a chain of layers that ends in one score per class.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "models/layers/layer.h"

namespace gradwire {

struct ModelSpec {
  std::string name;
  ImageShape input;
  int classes = 0;
  std::vector<LayerSpec> layers;
};

// The layers that compute `model`, first to last, without the loss. Throws an InputError that names
// the layer if one does not fit its input.
std::vector<std::unique_ptr<Layer>> MakeLayers(const ModelSpec& model);

// The model's parameters, first layer first. It throws as MakeLayers() does.
std::vector<TensorSpec> TensorsOf(const ModelSpec& model);

// A layer as reports and TensorBoard's graph show it.
struct LayerOutline {
  std::string name;  // distinct within the model; like "relu_2" for a layer without tensors
  std::string kind;  // such as "MaxPool"
  ImageShape output;
  int tensors = 0;
};

std::vector<LayerOutline> OutlineOf(const ModelSpec& model);

}  // namespace gradwire
