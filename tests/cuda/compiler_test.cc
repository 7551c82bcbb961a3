#include "models/kernels/gpu/cuda/compiler.h"

#include <fstream>
#include <sstream>

#include <gmock/gmock.h>

#include "tests/support/errors.h"

namespace gradwire::gpu::cuda {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr const char* kEveryWord = R"(
FUNCTION float Mix(float x, float y) {
  if (isnan(x) || !isfinite(y)) return x > 0 ? NAN : -INFINITY;
  return copysign(fmax(exp(x), log(y)), fmin(sqrt(x), pow(fabs(x), y)));
}
KERNEL Reverse(GLOBAL const float* in, GLOBAL float* out, int count) {
  LOCAL float shared[GROUP_SIZE];
  const u64 index = (u64)GROUP * GROUP_SIZE + ITEM;
  shared[ITEM] = in[max(0, min((int)index, count - 1))];
  BARRIER();
  out[index] = Mix(shared[GROUP_SIZE - 1 - ITEM], shared[0]);
})";

std::string Ptx(const std::string& source) {
  return CompileImage(source, {.capability = SupportedCapabilities().back(), .ptx = true});
}

TEST(CudaCompiler, KnowsEveryWordOnTheOldestAndNewestCard) {
  const std::vector<int> supported = SupportedCapabilities();
  ASSERT_TRUE(std::ranges::is_sorted(supported));
  for (const int capability : {supported.front(), supported.back()})
    EXPECT_THAT(CompileImage(kEveryWord, {.capability = capability}), StartsWith("\177ELF"));
}

TEST(CudaCompiler, CompilesOurKernelsForTheOldestAndNewestCard) {
  std::ostringstream source;
  source << std::ifstream(GRADWIRE_SOURCE "/models/kernels/gpu/kernels.cl").rdbuf();
  ASSERT_THAT(source.str(), HasSubstr("KERNEL"));
  const std::vector<int> supported = SupportedCapabilities();
  for (const int capability : {supported.front(), supported.back()})
    EXPECT_THAT(CompileImage(source.str(), {.capability = capability}), StartsWith("\177ELF"));
}

TEST(CudaCompiler, KeepsTheKernelsNamesAndStaysInSinglePrecision) {
  const std::string ptx = Ptx(kEveryWord);
  EXPECT_THAT(ptx, HasSubstr(".entry Reverse("));
  EXPECT_THAT(ptx, Not(HasSubstr(".f64")));
}

TEST(CudaCompiler, RoundsEachOperationAndFlushesSubnormalNumbers) {
  const std::string ptx = Ptx("KERNEL F(GLOBAL float* a) { a[0] = sqrt(a[1] * a[2] + 1) / a[3]; }");
  for (const char* operation : {"mul", "add", "sqrt", "div"})
    EXPECT_THAT(ptx, HasSubstr(operation + std::string(".rn.ftz.f32")));
  EXPECT_THAT(ptx, Not(HasSubstr("fma.")));
}

TEST(CudaCompiler, QuotesTheLogWithTheLineOfTheSource) {
  const auto compile = [] { Ptx("\nKERNEL F() { missing(); }"); };
  EXPECT_THAT(compile, FailsWith(kExitJobFailed, "kernels(2): error: identifier \"missing\""));
}

TEST(CudaCompiler, GivesMachineCodeToCardsItKnowsAndPtxToNewerOnes) {
  const std::vector<int> supported = {75, 80, 90};
  EXPECT_EQ(TargetFor(60, supported), std::nullopt);
  EXPECT_EQ(TargetFor(75, supported), (Target{75, false}));
  EXPECT_EQ(TargetFor(86, supported), (Target{80, true}));
  EXPECT_EQ(TargetFor(120, supported), (Target{90, true}));
}

}  // namespace
}  // namespace gradwire::gpu::cuda
