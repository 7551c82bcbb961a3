#pragma once

#include <memory>

#include "data/core/dataset.h"

namespace gradwire {

// The flags of the same names, in the order in which they act.
struct Augmentation {
  int crop = 0;
  int crop_padding = 0;
  bool flip = false;
  float brightness = 0;
  float contrast = 0;
  bool standardize = false;

  bool operator==(const Augmentation&) const = default;

  // Throws an InputError if the crop does not fit, or if `images` are no images.
  ImageShape OutputFor(ImageShape images) const;
};

// ReadVaried() makes the random changes. Read() only takes the central crop and standardises it.
std::shared_ptr<const Dataset> Augment(std::shared_ptr<const Dataset> source,
                                       const Augmentation& how);

// The same values under another shape.
std::shared_ptr<const Dataset> Reshape(std::shared_ptr<const Dataset> source, ImageShape shape);

}  // namespace gradwire
