#include "models/kernels/gpu/cuda/gemm_call.h"

#include <numeric>
#include <vector>

#include <gtest/gtest.h>

namespace gradwire::gpu::cuda {
namespace {

// cublasSgemm() as its manual defines it, with alpha 1.
void GemmByTheManual(const GemmCall& call) {
  const bool plain_a = call.transa == CUBLAS_OP_N;
  const bool plain_b = call.transb == CUBLAS_OP_N;
  ASSERT_GE(call.lda, std::max<int64_t>(1, plain_a ? call.m : call.k));
  ASSERT_GE(call.ldb, std::max<int64_t>(1, plain_b ? call.k : call.n));
  ASSERT_GE(call.ldc, std::max<int64_t>(1, call.m));
  for (int64_t j = 0; j < call.n; ++j) {
    for (int64_t i = 0; i < call.m; ++i) {
      float& c = call.c[i + j * call.ldc];
      c *= call.beta;
      for (int64_t l = 0; l < call.k; ++l) {
        c += call.a[plain_a ? i + l * call.lda : l + i * call.lda] *
             call.b[plain_b ? l + j * call.ldb : j + l * call.ldb];
      }
    }
  }
}

std::vector<float> Counting(size_t size, float first) {
  std::vector<float> values(size);
  std::iota(values.begin(), values.end(), first);
  return values;
}

void ExpectRowMajorProduct(size_t rows, size_t columns, size_t depth, bool a_transposed,
                           bool b_transposed, bool add) {
  const std::vector<float> a = Counting(rows * depth, 1);
  const std::vector<float> b = Counting(depth * columns, -7);
  std::vector<float> c = Counting(rows * columns, 100);
  std::vector<float> expected = add ? c : std::vector<float>(c.size());
  for (size_t i = 0; i < rows; ++i) {
    for (size_t j = 0; j < columns; ++j) {
      for (size_t l = 0; l < depth; ++l) {
        expected[i * columns + j] += a[a_transposed ? l * rows + i : i * depth + l] *
                                     b[b_transposed ? j * depth + l : l * columns + j];
      }
    }
  }
  GemmByTheManual(ColumnMajor(
      {rows, columns, depth, a.data(), a_transposed, b.data(), b_transposed, c.data(), add}));
  EXPECT_EQ(c, expected);
}

TEST(CublasArguments, GiveTheRowMajorProductInEveryForm) {
  for (int form = 0; form < 8; ++form) {
    for (const size_t depth : {0, 1, 4, 7}) {
      SCOPED_TRACE(testing::Message() << "form " << form << ", depth " << depth);
      ExpectRowMajorProduct(3, 5, depth, form & 1, form & 2, form & 4);
      ExpectRowMajorProduct(6, 1, depth, form & 1, form & 2, form & 4);
    }
  }
}

}  // namespace
}  // namespace gradwire::gpu::cuda
