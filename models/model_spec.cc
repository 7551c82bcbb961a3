#include "models/model_spec.h"

#include <map>

#include "common/base/text.h"

namespace gradwire {

std::vector<std::unique_ptr<Layer>> MakeLayers(const ModelSpec& model) {
  std::vector<std::unique_ptr<Layer>> layers;
  LayerPlace place{.input = model.input};
  for (const LayerSpec& spec : model.layers) {
    std::unique_ptr<Layer> layer;
    try {
      layer = MakeLayer(spec, place);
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

std::vector<TensorSpec> TensorsOf(const ModelSpec& model) {
  std::vector<TensorSpec> tensors;
  for (const auto& layer : MakeLayers(model)) {
    for (TensorSpec& tensor : layer->tensors()) tensors.push_back(std::move(tensor));
  }
  return tensors;
}

std::vector<LayerOutline> OutlineOf(const ModelSpec& model) {
#define GRADWIRE_NAME_LAYER(Kind) {LayerSpec::k##Kind, #Kind},
  const std::map<int, std::string> kinds = {GRADWIRE_LAYER_KINDS(GRADWIRE_NAME_LAYER)};
  std::vector<LayerOutline> outline;
  std::map<std::string, int> counts;
  ImageShape shape = model.input;
  for (const LayerSpec& spec : model.layers) {
    // With no layer below, a ReLU is not fused and so keeps its own entry.
    const std::unique_ptr<Layer> layer = MakeLayer(spec, {.input = shape});
    const std::string& kind = kinds.at(spec.kind_case());
    const std::string numbered = fmt::format("{}_{}", Lowercase(kind), ++counts[kind]);
    if (!layer) continue;
    shape = layer->output();
    const auto tensors = static_cast<int>(layer->tensors().size());
    const bool named = tensors > 0 && !spec.name().empty();
    outline.push_back({named ? spec.name() : numbered, kind, shape, tensors});
  }
  return outline;
}

}  // namespace gradwire
