#pragma once

#include <cublas_v2.h>

#include "models/kernels/gpu/cuda/context.h"

namespace gradwire::gpu::cuda {

// cuBLAS on the compute queue. Its results repeat, as it has one stream and its own workspace.
class Blas {
 public:
  Blas(Context& context, bool tf32);
  ~Blas();

  void Multiply(const Product& product);

 private:
  void Check(cublasStatus_t status, const char* call) const;

  Context& context_;
  Owned<void*, cudaFree> workspace_;
  Owned<cublasHandle_t, cublasDestroy> handle_;
};

}  // namespace gradwire::gpu::cuda
