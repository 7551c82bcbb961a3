#include "models/builtin_models.h"

#include "models/files/model_file.h"

namespace gradwire {

ModelSpec LogisticRegression(ImageShape input, int classes) {
  return ModelFile::BuiltIn("logreg")->Build(input, classes);
}

ModelSpec AlexNet(int image_size, int classes, float dropout) {
  return ModelFile::BuiltIn("alexnet")->Build({image_size, image_size, 3}, classes, dropout);
}

}  // namespace gradwire
