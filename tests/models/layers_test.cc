#include <climits>
#include <cmath>

#include <gmock/gmock.h>

#include "models/kernels/reference/reference_backend.h"
#include "models/layers/layer.h"
#include "tests/models/layer_arrays.h"
#include "tests/models/layer_specs.h"
#include "tests/support/errors.h"

namespace gradwire {
namespace {

std::unique_ptr<Layer> LayerOn(ImageShape input, const LayerSpec& spec) {
  return MakeLayer(spec, {.input = input});
}

std::vector<float> OutputOf(const LayerSpec& spec, ImageShape shape,
                            const std::vector<float>& input,
                            const std::vector<float>& weight = {}) {
  const std::unique_ptr<Layer> layer = LayerOn(shape, spec);
  LayerArrays arrays(1, shape.size(), layer->output().size());
  arrays.input = input;
  arrays.weight = weight;
  arrays.bias.assign(layer->output().channels, 0);
  layer->Forward({ReferenceBackend(), true, {}}, arrays.Bind());
  return arrays.output;
}

TEST(Layers, APoolRoundsUpOnlyToWindowsThatBeginInTheImage) {
  EXPECT_EQ(LayerOn({24, 12, 2}, MaxPoolSpec{3, 2})->output(), (ImageShape{11, 5, 2}));
  EXPECT_EQ(LayerOn({24, 12, 2}, MaxPoolSpec{3, 2, 0, true})->output(), (ImageShape{12, 6, 2}));
  EXPECT_EQ(LayerOn({5, 6, 1}, AveragePoolSpec{2, 2, 1, true})->output(), (ImageShape{3, 4, 1}));
}

TEST(Layers, PaddingNeverWinsAMaxPoolButCountsInAnAverage) {
  EXPECT_THAT(OutputOf(MaxPoolSpec{3, 2, 1, true}, {1, 4, 1}, {-9, -18, -27, -36}),
              testing::ElementsAre(-9, -18, -36));
  EXPECT_THAT(OutputOf(AveragePoolSpec{3, 2, 1, true}, {1, 4, 1}, {9, 18, 27, 36}),
              testing::ElementsAre(27 / 9, 81 / 9, 36 / 6));
}

TEST(Layers, AnEvenLrnReachesFurtherDownThanUp) {
  EXPECT_THAT(OutputOf(LrnSpec{.size = 2, .alpha = 2, .beta = 1, .bias = 3}, {1, 1, 3}, {1, 2, 3}),
              testing::ElementsAre(1 / 4.0F, 2 / 8.0F, 3 / 16.0F));
}

TEST(Layers, AGroupsFiltersSeeOnlyItsChannels) {
  EXPECT_THAT(OutputOf(ConvolutionSpec{.filters = 2, .groups = 2}, {1, 1, 4}, {1, 10, 100, 1000},
                       {1, 2, 3, 4}),
              testing::ElementsAre(21, 4300));
}

TEST(Layers, BatchNormOwnsPyTorchsTensors) {
  using testing::FieldsAre;
  std::vector<std::tuple<std::string, float, float, bool>> tensors;
  for (const TensorSpec& tensor : LayerOn({4, 4, 3}, BatchNormSpec{"x", 0.25F})->tensors()) {
    EXPECT_THAT(tensor.shape, testing::ElementsAre(3));
    tensors.emplace_back(tensor.name, tensor.initial_mean, tensor.rate_factor, tensor.statistic);
  }
  EXPECT_THAT(tensors, testing::ElementsAre(FieldsAre("x.weight", 1, 1, false),
                                            FieldsAre("x.bias", 0, 1, false),
                                            FieldsAre("x.running_mean", 0, 0.25F, true),
                                            FieldsAre("x.running_var", 1, 0.25F, true)));
}

TEST(Layers, SayWhichSettingDoesNotFit) {
  const std::vector<std::pair<LayerSpec, std::string>> cases = {
      {ConvolutionSpec{.filters = 8, .groups = 4}, "6 input channels and 8 filters"},
      {ConvolutionSpec{.filters = 8, .groups = 3}, "3 equal groups"},
      {ConvolutionSpec{.groups = 0}, "its groups is 0"},
      {ConvolutionSpec{.filters = INT_MAX}, "its filters is 2147483647"},
      {ConvolutionSpec{.padding = INT_MAX}, "its padding is 2147483647"},
      {ConvolutionSpec{.filters = 1000, .padding = 1000}, "too many for one example"},
      {ConvolutionSpec{.filters = 1000, .kernel = 1000, .padding = 500},
       "weights each are too many"},
      {MaxPoolSpec{3, 2, 2}, "padding of 2 is out of range; use 0 to 1"},
      {MaxPoolSpec{2, INT_MAX, 0, true}, "its stride is 2147483647"},
      {AveragePoolSpec{7, 1, 1}, "window of 7 does not fit the 4x4 input"},
      {LrnSpec{.size = 0}, "size of 0"},
      {LrnSpec{.alpha = NAN}, "alpha of nan"},
      {LrnSpec{.bias = 0}, "bias of 0"},
      {BatchNormSpec{.momentum = 1.5F}, "momentum of 1.5"},
      {BatchNormSpec{.epsilon = 0}, "epsilon of 0"}};
  for (const auto& each : cases)
    EXPECT_THAT([&] { LayerOn({4, 4, 6}, each.first); }, FailsWith(kExitBadInput, each.second));
}

}  // namespace
}  // namespace gradwire
