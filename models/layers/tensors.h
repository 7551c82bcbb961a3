// The tensors that layers own: their names, their initial values, and their rate and decay factors.
#pragma once

#include <string>
#include <vector>

#include "models/layers/layer.h"

namespace gradwire {

// Returns "LAYER.tensor", or just "tensor" if the layer's name is empty.
std::string TensorName(const LayerSpec& layer, const char* tensor);

// Applies a model file's `settings` to `tensor`, which keeps its initial values unless they name
// others. The fan-in and fan-out are those of `weight_shape`. Throws an InputError for a bad
// setting.
TensorSpec WithSettings(TensorSpec tensor, const model_file::Tensor& settings,
                        const std::vector<int64_t>& weight_shape);

// The tensors of a layer whose weights have the shape (outputs, ...). By default the weights get
// He's initialisation and the biases start at zero.
std::vector<TensorSpec> WeightAndBias(const LayerSpec& layer, const std::vector<int64_t>& shape);

}  // namespace gradwire
