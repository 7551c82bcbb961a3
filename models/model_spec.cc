#include "models/model_spec.h"

#include <algorithm>
#include <cctype>
#include <map>
#include "models/layers/layer.h"

namespace gradwire {

std::vector<TensorSpec> TensorsOf(const ModelSpec& model) {
  std::vector<TensorSpec> tensors;
  for (const auto& layer : MakeLayers(model)) {
    for (TensorSpec& tensor : layer->tensors()) tensors.push_back(std::move(tensor));
  }
  return tensors;
}

std::vector<LayerOutline> OutlineOf(const ModelSpec& model) {
  std::vector<LayerOutline> outline;
  std::map<std::string, int> counts;
  LayerPlace place{.input = model.input};  // with nothing below, so that no layers are fused
  const auto add = [&](const auto& spec) {
    std::string name = spec.kKind;
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    name += "_" + std::to_string(++counts[spec.kKind]);
    if constexpr (requires { spec.name; }) name = spec.name.empty() ? name : spec.name;
    const std::unique_ptr<Layer> layer = MakeLayer(spec, place);
    if (!layer) return;
    place.input = layer->output();
    outline.push_back({name, spec.kKind, place.input, static_cast<int>(layer->tensors().size())});
  };
  for (const LayerSpec& spec : model.layers) std::visit(add, spec);
  return outline;
}

}  // namespace gradwire
