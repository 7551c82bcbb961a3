#include "models/builtin_models.h"

#include "models/files/model_file.h"

namespace gradwire {

ModelSpec LogisticRegression(ImageShape input, int classes) {
  return ModelFile::BuiltIn("logreg")->Build(input, classes);
}

ModelSpec AlexNet(int image_size, int classes, float dropout) {
  constexpr int kSmallestImage = 63;  // the last pool yields one pixel
  if (image_size < kSmallestImage) {
    throw InputError("--image_size {} is too small for alexnet; use at least {}", image_size,
                     kSmallestImage);
  }
  return ModelFile::BuiltIn("alexnet")->Build({image_size, image_size, 3}, classes, dropout);
}

}  // namespace gradwire
