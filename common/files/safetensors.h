// Weights in the safetensors format, which PyTorch and others load directly.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "common/tensors/tensor_spec.h"

namespace gradwire {

// Writes F32 tensors from the flat array `weights`. The file appears whole or not at all, and equal
// weights give equal bytes.
void WriteSafetensors(const std::filesystem::path& path, std::span<const TensorSpec> tensors,
                      std::span<const float> weights);
// Writes the same file from consecutive pieces of that array.
void WriteSafetensors(const std::filesystem::path& path, std::span<const TensorSpec> tensors,
                      std::span<const std::span<const float>> pieces);

// Fills the flat array `weights` from a file that holds exactly `tensors`, in any order, as F16,
// BF16, F32 or F64. Throws an Error for a damaged file, another model's or a non-finite value.
// The file may also have tensors of the names in `unwanted`, and PyTorch's batch counts.
void ReadSafetensors(const std::filesystem::path& path, std::span<const TensorSpec> tensors,
                     std::span<float> weights, std::span<const TensorSpec> unwanted = {});

// Returns the name and shape of every tensor in the file, except for PyTorch's batch counts.
std::vector<TensorSpec> ListSafetensors(const std::filesystem::path& path);

}  // namespace gradwire
