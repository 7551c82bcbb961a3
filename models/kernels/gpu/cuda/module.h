#pragma once

#include <memory>
#include <string>

#include "models/kernels/gpu/cuda/context.h"

namespace gradwire::gpu::cuda {

// Puts an image from CompileImage() on the card.
std::unique_ptr<Program> LoadModule(Context& context, const std::string& image);

}  // namespace gradwire::gpu::cuda
