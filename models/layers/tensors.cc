#include "models/layers/tensors.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/base/text.h"

namespace gradwire {
namespace {

// Where an initializer takes its standard deviation from.
enum class Deviation { kNone, kGiven, kHe, kXavier };

struct Initializer {
  const char* name;
  Deviation deviation;
  Spread spread;
};

constexpr std::array<Initializer, 8> kInitializers = {{
    {"constant", Deviation::kNone, Spread::kNormal},
    {"normal", Deviation::kGiven, Spread::kNormal},
    {"truncated_normal", Deviation::kGiven, Spread::kTruncatedNormal},
    {"uniform", Deviation::kGiven, Spread::kUniform},
    {"he", Deviation::kHe, Spread::kNormal},
    {"he_uniform", Deviation::kHe, Spread::kUniform},
    {"xavier", Deviation::kXavier, Spread::kNormal},
    {"xavier_uniform", Deviation::kXavier, Spread::kUniform},
}};

const Initializer& InitializerOf(const model_file::Tensor& tensor) {
  const std::string name = tensor.has_init()     ? Lowercase(tensor.init())
                           : tensor.has_stddev() ? "normal"
                                                 : "constant";
  const auto* found = std::ranges::find(kInitializers, name, &Initializer::name);
  if (found == kInitializers.end()) {
    std::vector<std::string> names(kInitializers.size());
    std::ranges::transform(kInitializers, names.begin(), &Initializer::name);
    throw InputError("its init is '{}'; use {}", Printable(name), Listed(names, "or"));
  }
  const bool needs_stddev = found->deviation == Deviation::kGiven;
  if (needs_stddev && !tensor.has_stddev())
    throw InputError("init {} has no stddev; add one", name);
  if (!needs_stddev && tensor.has_stddev())
    throw InputError("init {} takes no stddev; leave it out", name);
  return *found;
}

float StddevFromFans(Deviation deviation, const std::vector<int64_t>& weight_shape) {
  const size_t weights = TensorSpec{.shape = weight_shape}.size();
  const size_t fan_in = weights / weight_shape[0];
  const size_t fan_out = weight_shape.size() > 1 ? weights / weight_shape[1] : weights;
  const size_t fans = deviation == Deviation::kHe ? fan_in : fan_in + fan_out;
  return std::sqrt(2 / static_cast<float>(fans));
}

}  // namespace

std::string TensorName(const LayerSpec& layer, const char* tensor) {
  return layer.name().empty() ? tensor : layer.name() + "." + tensor;
}

TensorSpec WithSettings(TensorSpec tensor, const model_file::Tensor& settings,
                        const std::vector<int64_t>& weight_shape) {
  constexpr double kMost = 1e6;
  const float mean = CheckedSetting("value", settings.value(), -kMost, kMost);
  const float stddev = CheckedSetting("stddev", settings.stddev(), 0, kMost);
  tensor.rate_factor = CheckedSetting("rate_factor", settings.rate_factor(), 0, kMost);
  tensor.decay_factor = CheckedSetting("decay_factor", settings.decay_factor(), 0, kMost);
  if (!settings.has_init() && !settings.has_stddev() && !settings.has_value()) return tensor;

  const auto& [name, deviation, spread] = InitializerOf(settings);
  const bool from_fans = deviation == Deviation::kHe || deviation == Deviation::kXavier;
  tensor.initial_spread = spread;
  tensor.initial_mean = mean;
  tensor.initial_stddev = from_fans ? StddevFromFans(deviation, weight_shape) : stddev;
  return tensor;
}

std::vector<TensorSpec> WeightAndBias(const LayerSpec& layer, const std::vector<int64_t>& shape) {
  const TensorSpec weight{TensorName(layer, "weight"), shape,
                          StddevFromFans(Deviation::kHe, shape)};
  const TensorSpec bias{TensorName(layer, "bias"), {shape[0]}};
  return {WithSettings(weight, layer.weight(), shape), WithSettings(bias, layer.bias(), shape)};
}

}  // namespace gradwire
