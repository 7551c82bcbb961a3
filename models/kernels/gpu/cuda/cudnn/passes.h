// cuDNN has the same four functions for each pass. A pass reads two arrays and writes a third, and
// each of its functions takes them in the same order, so one template serves all three.
#pragma once

#include <cudnn.h>

namespace gradwire::gpu::cuda {

// (input, filters) to output
struct ForwardCalls {
  using Result = cudnnConvolutionFwdAlgoPerf_t;
  static constexpr const char* kName = "cudnnConvolutionForward";
  static constexpr auto kEstimate = cudnnGetConvolutionForwardAlgorithm_v7;
  static constexpr auto kTime = cudnnFindConvolutionForwardAlgorithmEx;
  static constexpr auto kWorkspace = cudnnGetConvolutionForwardWorkspaceSize;
  static constexpr auto kRun = cudnnConvolutionForward;
};

// (filters, output gradient) to input gradient
struct InputGradientCalls {
  using Result = cudnnConvolutionBwdDataAlgoPerf_t;
  static constexpr const char* kName = "cudnnConvolutionBackwardData";
  static constexpr auto kEstimate = cudnnGetConvolutionBackwardDataAlgorithm_v7;
  static constexpr auto kTime = cudnnFindConvolutionBackwardDataAlgorithmEx;
  static constexpr auto kWorkspace = cudnnGetConvolutionBackwardDataWorkspaceSize;
  static constexpr auto kRun = cudnnConvolutionBackwardData;
};

// (input, output gradient) to filter gradient
struct FilterGradientCalls {
  using Result = cudnnConvolutionBwdFilterAlgoPerf_t;
  static constexpr const char* kName = "cudnnConvolutionBackwardFilter";
  static constexpr auto kEstimate = cudnnGetConvolutionBackwardFilterAlgorithm_v7;
  static constexpr auto kTime = cudnnFindConvolutionBackwardFilterAlgorithmEx;
  static constexpr auto kWorkspace = cudnnGetConvolutionBackwardFilterWorkspaceSize;
  static constexpr auto kRun = cudnnConvolutionBackwardFilter;
};

}  // namespace gradwire::gpu::cuda
