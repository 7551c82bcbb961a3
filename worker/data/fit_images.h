#pragma once

#include <memory>

#include "worker/data/dataset.h"

namespace gradwire {

// `source` as seen in `shape`: resized bilinearly, and grey repeated to every channel. Returns
// `source` itself if it has that shape. Throws an Error if the channels cannot be matched.
std::shared_ptr<const Dataset> FitImages(std::shared_ptr<const Dataset> source, ImageShape shape);

}  // namespace gradwire
