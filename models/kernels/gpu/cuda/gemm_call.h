#pragma once

#include <algorithm>
#include <cstdint>

#include <cublas_v2.h>

#include "models/kernels/gpu/device.h"

namespace gradwire::gpu::cuda {

// The arguments of cuBLAS's column-major C = op(A) op(B) + beta C, under its names.
struct GemmCall {
  cublasOperation_t transa, transb;
  int64_t m, n, k;
  const float* a;
  int64_t lda;
  const float* b;
  int64_t ldb;
  float beta;
  float* c;
  int64_t ldc;
};

// A row-major matrix read by columns is its transpose, so this asks for c' = b' a'.
inline GemmCall ColumnMajor(const Product& product) {
  const auto rows = static_cast<int64_t>(product.rows);
  const auto columns = static_cast<int64_t>(product.columns);
  const auto depth = static_cast<int64_t>(product.depth);
  // cuBLAS refuses a leading dimension of 0, even that of an empty matrix.
  const auto leading = [](int64_t row_length) { return std::max<int64_t>(row_length, 1); };
  return {.transa = product.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
          .transb = product.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
          .m = columns,
          .n = rows,
          .k = depth,
          .a = product.b,
          .lda = leading(product.b_transposed ? depth : columns),
          .b = product.a,
          .ldb = leading(product.a_transposed ? rows : depth),
          .beta = product.add ? 1.0F : 0.0F,
          .c = product.c,
          .ldc = leading(columns)};
}

}  // namespace gradwire::gpu::cuda
