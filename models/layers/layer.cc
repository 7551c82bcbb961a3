#include "models/layers/layer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/base/error.h"

namespace gradwire {

void RequireInRange(std::string_view what, int value, int least, int most) {
  if (value < least || value > most)
    throw InputError("{} of {} is out of range; use {} to {}", what, value, least, most);
}

void RequireImageInRange(ImageShape image) {
  if (std::max(image.height, image.width) > kLargestExtent ||
      static_cast<double>(image.height) * image.width * image.channels >
          std::numeric_limits<int>::max()) {
    throw InputError(
        "{}x{}x{} values are too many for one example; use smaller images or fewer filters",
        image.height, image.width, image.channels);
  }
}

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

TensorSpec WithSettings(TensorSpec tensor, const TensorSettings& settings,
                        const std::vector<int64_t>& weight_shape) {
  using Start = TensorSettings::Start;
  tensor.rate_factor = settings.rate_factor;
  tensor.decay_factor = settings.decay_factor;
  if (settings.start == Start::kLayersOwn) return tensor;
  const size_t weights = TensorSpec{.shape = weight_shape}.size();
  const size_t fan_in = weights / weight_shape[0];
  const size_t fan_out = weight_shape.size() > 1 ? weights / weight_shape[1] : weights;
  const size_t fans = settings.start == Start::kHe ? fan_in : fan_in + fan_out;
  tensor.initial_spread = settings.spread;
  tensor.initial_mean = settings.mean;
  tensor.initial_stddev =
      settings.start == Start::kGiven ? settings.stddev : std::sqrt(2 / static_cast<float>(fans));
  return tensor;
}

std::vector<TensorSpec> WeightAndBias(const std::string& layer_name,
                                      const std::vector<int64_t>& shape, float weight_stddev,
                                      const TensorSettings& weight, const TensorSettings& bias) {
  const std::string prefix = layer_name.empty() ? "" : layer_name + ".";
  TensorSpec own{prefix + "weight", shape, weight_stddev};
  if (weight_stddev == kHeNormal) own = WithSettings(own, {TensorSettings::Start::kHe}, shape);
  return {WithSettings(own, weight, shape),
          WithSettings({prefix + "bias", {shape[0]}}, bias, shape)};
}

}  // namespace gradwire
