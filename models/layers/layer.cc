#include "models/layers/layer.h"

#include <cmath>

#include "common/base/error.h"

namespace gradwire {

std::vector<std::unique_ptr<Layer>> MakeLayers(const ModelSpec& model) {
  std::vector<std::unique_ptr<Layer>> layers;
  LayerPlace place{.input = model.input};
  for (const LayerSpec& any_spec : model.layers) {
    std::unique_ptr<Layer> layer;
    try {
      layer = std::visit([&](const auto& spec) { return MakeLayer(spec, place); }, any_spec);
    } catch (const Error& error) {
      throw InputError("in layer {} of {}, {}", place.index + 1, model.name, error.what());
    }
    if (layer) place.input = layer->output();
    if (layer && !layer->is_view()) {
      place.below = layer.get();
      layers.push_back(std::move(layer));
    }
    ++place.index;
  }
  if (layers.empty() || place.input != ImageShape{1, 1, model.classes}) {
    throw InputError(
        "{} does not yield one score per class; end it with a dense layer of {} outputs",
        model.name, model.classes);
  }
  return layers;
}

std::vector<TensorSpec> WeightAndBias(const std::string& layer_name,
                                      const std::vector<int64_t>& shape, float weight_stddev) {
  const std::string prefix = layer_name.empty() ? "" : layer_name + ".";
  TensorSpec weight{prefix + "weight", shape, weight_stddev};
  if (weight_stddev == kHeNormal) {
    const size_t inputs_per_output = weight.size() / shape[0];
    weight.initial_stddev = std::sqrt(2 / static_cast<float>(inputs_per_output));
  }
  return {weight, {prefix + "bias", {shape[0]}}};
}

}  // namespace gradwire
