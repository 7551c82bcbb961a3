#include "models/model_spec.h"

#include "models/layers/layer.h"

namespace gradwire {

std::vector<TensorSpec> TensorsOf(const ModelSpec& model) {
  std::vector<TensorSpec> tensors;
  for (const auto& layer : MakeLayers(model)) {
    for (TensorSpec& tensor : layer->tensors()) tensors.push_back(std::move(tensor));
  }
  return tensors;
}

}  // namespace gradwire
