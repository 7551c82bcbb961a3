#pragma once

#include <string>

#include "models/files/model.pb.h"
#include "models/model_spec.h"

namespace gradwire {

// "convolution"; empty if the layer has no kind.
std::string KindOf(const model_file::Layer& layer);

// `name` is for its tensors. Throws an InputError for a setting that is missing, or wrong whatever
// the input.
LayerSpec LayerFromFile(const model_file::Layer& layer, const std::string& name);

}  // namespace gradwire
