#include "models/builtin_models.h"

#include "common/base/error.h"

namespace gradwire {

ModelSpec LogisticRegression(ImageShape input, int classes) {
  return {.name = "logreg",
          .input = input,
          .classes = classes,
          .layers = {FlattenSpec{}, DenseSpec{.outputs = classes, .weight_stddev = 0.01F}}};
}

ModelSpec AlexNet(int image_size, int classes, float dropout) {
  constexpr int kSmallestImage = 63;  // the last pool yields one pixel
  if (image_size < kSmallestImage) {
    throw InputError("--image_size {} is too small for alexnet; use at least {}", image_size,
                     kSmallestImage);
  }
  const MaxPoolSpec pool{.window = 3, .stride = 2};
  return {.name = "alexnet",
          .input = {image_size, image_size, 3},
          .classes = classes,
          .layers = {
              ConvolutionSpec{
                  .name = "features.0", .filters = 64, .kernel = 11, .stride = 4, .padding = 2},
              ReluSpec{},
              pool,
              ConvolutionSpec{.name = "features.3", .filters = 192, .kernel = 5, .padding = 2},
              ReluSpec{},
              pool,
              ConvolutionSpec{.name = "features.6", .filters = 384, .kernel = 3, .padding = 1},
              ReluSpec{},
              ConvolutionSpec{.name = "features.8", .filters = 256, .kernel = 3, .padding = 1},
              ReluSpec{},
              ConvolutionSpec{.name = "features.10", .filters = 256, .kernel = 3, .padding = 1},
              ReluSpec{},
              pool,
              FlattenSpec{},
              DropoutSpec{dropout},
              DenseSpec{.name = "classifier.1", .outputs = 4096},
              ReluSpec{},
              DropoutSpec{dropout},
              DenseSpec{.name = "classifier.4", .outputs = 4096},
              ReluSpec{},
              DenseSpec{.name = "classifier.6", .outputs = classes},
          }};
}

}  // namespace gradwire
