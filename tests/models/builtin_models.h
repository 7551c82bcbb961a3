// Two of configs/models/, for tests that have no job to take them from.
#pragma once

#include "models/model_file.h"

namespace gradwire {

inline ModelSpec LogisticRegression(ImageShape input, int classes) {
  return ModelFile::BuiltIn("logreg")->Build(input, classes);
}

inline ModelSpec AlexNet(int image_size, int classes, float dropout) {
  return ModelFile::BuiltIn("alexnet")->Build({image_size, image_size, 3}, classes, dropout);
}

}  // namespace gradwire
