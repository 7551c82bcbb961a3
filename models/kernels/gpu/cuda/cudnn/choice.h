// Which of the algorithms that cuDNN offers for a pass is used.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>

#include <cudnn.h>

#include "models/kernels/gpu/device.h"

namespace gradwire::gpu::cuda {

inline constexpr size_t kMaxWorkspaceBytes = size_t{1} << 30;

// Workers that must get the same bits need the same algorithm, so their cap cannot depend on free
// memory, which differs.
inline size_t WorkspaceCap(const DeviceOptions& options, size_t free_bytes) {
  return options.repeatable ? kMaxWorkspaceBytes : std::min(kMaxWorkspaceBytes, free_bytes / 4);
}

// What to ask cuDNN for. Its default would allow TF32.
inline cudnnMathType_t RequestedMath(const DeviceOptions& options) {
  return options.tf32 ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH;
}

// Returns the first of `ranked` (cuDNN's results from best to worst) that the options allow, with
// the mathType and memory to run it with. workspace_of(result) returns the memory that its algo and
// mathType need, or nothing if they cannot be combined.
template <typename Result>
std::optional<Result> Choose(std::span<const Result> ranked, const DeviceOptions& options,
                             size_t workspace_cap, const auto& workspace_of) {
  for (Result result : ranked) {
    if (result.status != CUDNN_STATUS_SUCCESS) continue;
    if (options.repeatable && result.determinism != CUDNN_DETERMINISTIC) continue;
    // This one goes through half precision, whose range is too small for gradients.
    if (result.mathType == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION) continue;
    if (!options.tf32) {
      // A result with the default math may rank high only because of TF32, so an algorithm is
      // judged by its rank without TF32.
      const auto is_exact_twin = [&](const Result& other) {
        return other.algo == result.algo && other.mathType == CUDNN_FMA_MATH &&
               other.status == CUDNN_STATUS_SUCCESS;
      };
      if (result.mathType == CUDNN_TENSOR_OP_MATH) continue;
      if (result.mathType != CUDNN_FMA_MATH && std::ranges::any_of(ranked, is_exact_twin)) continue;
      result.mathType = CUDNN_FMA_MATH;
    }
    const std::optional<size_t> bytes = workspace_of(result);
    if (!bytes || *bytes > workspace_cap) continue;
    result.memory = *bytes;
    return result;
  }
  return std::nullopt;
}

}  // namespace gradwire::gpu::cuda
