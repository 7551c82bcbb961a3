#include "models/kernels/gpu/cuda/cudnn/choice.h"

#include <vector>

#include <gtest/gtest.h>

namespace gradwire::gpu::cuda {
namespace {

class CudnnChoice : public testing::Test {
 protected:
  using Result = cudnnConvolutionBwdFilterAlgoPerf_t;
  static constexpr size_t kCap = 1000;

  // Adds a result that is worse than those before it. Its time is its rank.
  Result& Offer(cudnnMathType_t math = CUDNN_FMA_MATH) {
    return ranked.emplace_back(Result{.status = CUDNN_STATUS_SUCCESS,
                                      .time = static_cast<float>(ranked.size()),
                                      .determinism = CUDNN_DETERMINISTIC,
                                      .mathType = math});
  }

  int ChosenRank(const DeviceOptions& options) const {
    const auto chosen =
        Choose<Result>(ranked, options, kCap, [](const Result& result) { return result.memory; });
    return chosen ? static_cast<int>(chosen->time) : -1;
  }

  std::vector<Result> ranked;
};

TEST_F(CudnnChoice, SkipsWhatFailedOrIsTooLarge) {
  Offer().status = CUDNN_STATUS_NOT_SUPPORTED;
  Offer().memory = kCap + 1;
  EXPECT_EQ(ChosenRank({}), -1);
  Offer().memory = kCap;
  Offer();
  EXPECT_EQ(ChosenRank({}), 2);
}

TEST_F(CudnnChoice, IsDeterministicIfItMustRepeat) {
  Offer().determinism = CUDNN_NON_DETERMINISTIC;
  Offer();
  EXPECT_EQ(ChosenRank({.repeatable = true}), 1);
  EXPECT_EQ(ChosenRank({.repeatable = false}), 0);
}

TEST_F(CudnnChoice, UsesTensorCoresOnlyForTf32AndNeverHalves) {
  Offer(CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION);
  Offer(CUDNN_TENSOR_OP_MATH);
  Offer();
  EXPECT_EQ(ChosenRank({.tf32 = true}), 1);
  EXPECT_EQ(ChosenRank({.tf32 = false}), 2);
}

TEST_F(CudnnChoice, RunsADefaultResultInFullPrecisionWithTheWorkspaceForThat) {
  Offer(CUDNN_DEFAULT_MATH).memory = 5;
  const Result chosen = Choose<Result>(ranked, {}, kCap, [](const Result& result) -> size_t {
                          return result.mathType == CUDNN_FMA_MATH ? 700 : 5;
                        }).value_or(Result{});
  EXPECT_EQ(chosen.mathType, CUDNN_FMA_MATH);
  EXPECT_EQ(chosen.memory, 700U);
}

TEST_F(CudnnChoice, SkipsAnAlgorithmThatLacksThatMath) {
  Offer(CUDNN_DEFAULT_MATH);
  EXPECT_FALSE(Choose<Result>(ranked, {}, kCap, [](const Result&) { return std::nullopt; }));
}

TEST_F(CudnnChoice, MindsFreeMemoryOnlyIfItNeedNotRepeat) {
  EXPECT_EQ(WorkspaceCap({.repeatable = true}, 4000), kMaxWorkspaceBytes);
  EXPECT_EQ(WorkspaceCap({.repeatable = false}, 4000), 1000U);
  EXPECT_EQ(WorkspaceCap({.repeatable = false}, size_t{80} << 30), kMaxWorkspaceBytes);
}

}  // namespace
}  // namespace gradwire::gpu::cuda
