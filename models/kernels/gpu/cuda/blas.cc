#include "models/kernels/gpu/cuda/blas.h"

#include <tuple>

#include "models/kernels/gpu/cuda/failures.h"
#include "models/kernels/gpu/cuda/gemm_call.h"

namespace gradwire::gpu::cuda {
namespace {

constexpr size_t kBlasWorkspaceBytes = size_t{32} << 20;  // the most that NVIDIA recommends

}  // namespace

Blas::Blas(Context& context, bool tf32) : context_(context) {
  context_.Enter();
  void* workspace = nullptr;
  context_.Check(cudaMalloc(&workspace, kBlasWorkspaceBytes), "cudaMalloc");
  workspace_.reset(workspace);

  cublasHandle_t handle = nullptr;
  const cublasStatus_t created = cublasCreate(&handle);
  // The context works by now, so this status is how cuBLAS reports that its own allocations failed.
  if (created == CUBLAS_STATUS_NOT_INITIALIZED) {
    throw JobError(
        "cuBLAS does not start on {}; free some of its memory, or check that cuBLAS and the CUDA "
        "runtime are of one toolkit",
        context_.label());
  }
  Check(created, "cublasCreate");
  handle_.reset(handle);

  // In this order, because setting the stream drops the workspace.
  Check(cublasSetStream(handle, context_.stream(Queue::kCompute)), "cublasSetStream");
  Check(cublasSetWorkspace(handle, workspace, kBlasWorkspaceBytes), "cublasSetWorkspace");
  // Unlike cuDNN's, cuBLAS's default keeps all of a float's bits.
  Check(cublasSetMathMode(handle, tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
        "cublasSetMathMode");
}

Blas::~Blas() {
  if (context_.Drain()) return;
  std::ignore = handle_.release();
  std::ignore = workspace_.release();
}

void Blas::Multiply(const Product& product) {
  context_.Enter();
  const GemmCall call = ColumnMajor(product);
  const float alpha = 1;
  Check(cublasSgemm_64(handle_.get(), call.transa, call.transb, call.m, call.n, call.k, &alpha,
                       call.a, call.lda, call.b, call.ldb, &call.beta, call.c, call.ldc),
        "cublasSgemm");
}

void Blas::Check(cublasStatus_t status, const char* call) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw MemoryError(context_.label());
  throw CallError(context_.label(), call, cublasGetStatusName(status));
}

}  // namespace gradwire::gpu::cuda
