// Two of configs/models/, for code that has no job to take them from.
#pragma once

#include "models/model_spec.h"

namespace gradwire {

// One dense layer over the flattened input.
ModelSpec LogisticRegression(ImageShape input, int classes);

// torchvision's AlexNet on square colour images; `dropout` is the share dropped. The first dense
// layer takes whatever the last pool yields. Throws an InputError if the images are too small.
ModelSpec AlexNet(int image_size, int classes, float dropout);

}  // namespace gradwire
