#include "models/files/layer_from_file.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/base/error.h"
#include "common/base/text.h"

namespace gradwire {
namespace {

using Start = TensorSettings::Start;

struct Initializer {
  const char* name;
  Start start;
  Spread spread;
};

constexpr std::array<Initializer, 8> kInitializers = {{
    {"constant", Start::kGiven, Spread::kNormal},
    {"normal", Start::kGiven, Spread::kNormal},
    {"truncated_normal", Start::kGiven, Spread::kTruncatedNormal},
    {"uniform", Start::kGiven, Spread::kUniform},
    {"he", Start::kHe, Spread::kNormal},
    {"he_uniform", Start::kHe, Spread::kUniform},
    {"xavier", Start::kXavier, Spread::kNormal},
    {"xavier_uniform", Start::kXavier, Spread::kUniform},
}};

template <typename T>
T Within(const char* setting, T value, double least, double most) {
  if (value >= least && value <= most) return value;
  throw InputError("its {} is {}; use {:.10g} to {:.10g}", setting, value, least, most);
}

int Needed(const char* setting, bool given, int value, int most) {
  if (!given) throw InputError("it has no {0}; add one, as {0}: 3", setting);
  return Within(setting, value, 1, most);
}

TensorSettings SettingsOf(const model_file::Tensor& tensor) {
  constexpr double kMost = 1e6;
  TensorSettings settings{.mean = Within("value", tensor.value(), -kMost, kMost),
                          .stddev = Within("stddev", tensor.stddev(), 0, kMost),
                          .rate_factor = Within("rate_factor", tensor.rate_factor(), 0, kMost),
                          .decay_factor = Within("decay_factor", tensor.decay_factor(), 0, kMost)};
  if (!tensor.has_init() && !tensor.has_stddev() && !tensor.has_value()) return settings;
  const std::string name = tensor.has_init()     ? Lowercase(tensor.init())
                           : tensor.has_stddev() ? "normal"
                                                 : "constant";
  const auto* found = std::ranges::find(kInitializers, name, &Initializer::name);
  if (found == kInitializers.end()) {
    std::vector<std::string> names(kInitializers.size());
    std::ranges::transform(kInitializers, names.begin(), &Initializer::name);
    throw InputError("its init is '{}'; use {}", Printable(name), Listed(names, "or"));
  }
  const bool needs_stddev = found->start == Start::kGiven && name != "constant";
  if (needs_stddev && !tensor.has_stddev())
    throw InputError("init {} has no stddev; add one", name);
  if (!needs_stddev && tensor.has_stddev())
    throw InputError("init {} takes no stddev; leave it out", name);
  settings.start = found->start;
  settings.spread = found->spread;
  return settings;
}

constexpr int kMostSide = 1024;

template <typename Spec>
Spec PoolOf(const model_file::Pool& pool) {
  const int window = Needed("window", pool.has_window(), pool.window(), kMostSide);
  return {window, Within("stride", pool.has_stride() ? pool.stride() : window, 1, kMostSide),
          Within("padding", pool.padding(), 0, kMostSide), pool.round_up()};
}

ConvolutionSpec ConvolutionOf(const model_file::Layer& layer, const std::string& name) {
  constexpr int kMostFilters = 1 << 16;
  const model_file::Convolution& given = layer.convolution();
  return {.name = name,
          .filters = Needed("filters", given.has_filters(), given.filters(), kMostFilters),
          .kernel = Needed("kernel", given.has_kernel(), given.kernel(), kMostSide),
          .stride = Within("stride", given.stride(), 1, kMostSide),
          .padding = Within("padding", given.padding(), 0, kMostSide),
          .groups = Within("groups", given.groups(), 1, kMostFilters),
          .weight = SettingsOf(layer.weight()),
          .bias = SettingsOf(layer.bias())};
}

}  // namespace

std::string KindOf(const model_file::Layer& layer) {
  const auto* field = model_file::Layer::descriptor()->FindFieldByNumber(layer.kind_case());
  return field != nullptr ? field->name() : "";
}

LayerSpec LayerFromFile(const model_file::Layer& layer, const std::string& name) {
  using Layer = model_file::Layer;
  const bool weighted = layer.has_convolution() || layer.has_dense() || layer.has_batch_norm();
  if (!weighted && !KindOf(layer).empty() && (layer.has_weight() || layer.has_bias()))
    throw InputError("it has no tensors; leave weight and bias out");
  switch (layer.kind_case()) {
    case Layer::kConvolution:
      return ConvolutionOf(layer, name);
    case Layer::kDense:
      return DenseSpec{.name = name,
                       .outputs = Needed("outputs", layer.dense().has_outputs(),
                                         layer.dense().outputs(), 1 << 24),
                       .weight = SettingsOf(layer.weight()),
                       .bias = SettingsOf(layer.bias())};
    case Layer::kMaxPool:
      return PoolOf<MaxPoolSpec>(layer.max_pool());
    case Layer::kAveragePool:
      return PoolOf<AveragePoolSpec>(layer.average_pool());
    case Layer::kRelu:
      return ReluSpec{};
    case Layer::kLrn:
      return LrnSpec{layer.lrn().size(), layer.lrn().alpha(), layer.lrn().beta(),
                     layer.lrn().bias()};
    case Layer::kBatchNorm:
      return BatchNormSpec{name, layer.batch_norm().momentum(), layer.batch_norm().epsilon(),
                           SettingsOf(layer.weight()), SettingsOf(layer.bias())};
    case Layer::kDropout:
      return DropoutSpec{layer.dropout().rate()};
    case Layer::kFlatten:
      return FlattenSpec{};
    case Layer::KIND_NOT_SET:
      break;
  }
  throw InputError("it is of no kind; add one, as in layer {{ relu {{}} }}");
}

}  // namespace gradwire
