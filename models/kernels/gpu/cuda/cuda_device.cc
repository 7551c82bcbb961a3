#include "models/kernels/gpu/cuda/cuda_device.h"

#include <algorithm>
#include <tuple>

#include "models/kernels/gpu/cuda/blas.h"
#include "models/kernels/gpu/cuda/context.h"
#include "models/kernels/gpu/cuda/failures.h"
#include "models/kernels/gpu/cuda/module.h"

namespace gradwire::gpu::cuda {
namespace {

constexpr int kFirstWithTf32 = 80;

class CudaDevice final : public Device, private Card {
 public:
  CudaDevice(const Candidate& candidate, const DeviceOptions& options)
      : info_(candidate.info),
        target_(candidate.target),
        context_(candidate.ordinal, candidate.label, options.timeout),
        blas_(context_, options.tf32) {
    if (candidate.cudnn == nullptr) return;
    planner_ = candidate.cudnn->Open(*this, options);
    if (!planner_) info_.software += " unused, as it fails on this GPU";
  }

  ~CudaDevice() override {
    if (!context_.Drain()) std::ignore = planner_.release();
  }

  const DeviceInfo& info() const override { return info_; }

  void* Allocate(size_t bytes) override {
    context_.Enter();
    void* array = nullptr;
    // CUDA returns null for zero bytes, which our callers would take for a lack of memory.
    const cudaError_t status = cudaMalloc(&array, std::max<size_t>(bytes, 1));
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    context_.Check(status, "cudaMalloc");
    return array;
  }

  void Free(void* array) noexcept override {
    if (array != nullptr && context_.Drain()) cudaFree(array);
  }

  size_t FreeBytes() override {
    context_.Enter();
    size_t free = 0;
    size_t total = 0;
    context_.Check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free;
  }

  bool Pin(const void* host, size_t bytes) override {
    context_.Enter();
    if (cudaHostRegister(const_cast<void*>(host), bytes, cudaHostRegisterDefault) == cudaSuccess)
      return true;
    cudaGetLastError();
    return false;
  }

  void Unpin(const void* host) noexcept override {
    if (context_.Drain()) cudaHostUnregister(const_cast<void*>(host));
  }

  void Upload(Queue queue, const void* host, size_t bytes, void* array) override {
    Copy(queue, host, bytes, array, cudaMemcpyHostToDevice);
  }

  void Download(Queue queue, const void* array, size_t bytes, void* host) override {
    Copy(queue, array, bytes, host, cudaMemcpyDeviceToHost);
  }

  std::unique_ptr<Event> NewEvent() override { return context_.NewEvent(); }

  std::unique_ptr<Program> Compile(const std::string& source) override {
    return LoadModule(context_, CompileImage(source, target_));
  }

  void Multiply(const Product& product) override { blas_.Multiply(product); }

  bool has_convolutions() const override { return planner_ != nullptr; }
  std::unique_ptr<Convolution> PlanConvolution(const ConvolutionShape& shape, int batch,
                                               bool with_input_gradient) override {
    return planner_ ? planner_->Plan(shape, batch, with_input_gradient) : nullptr;
  }

 private:
  Device& device() override { return *this; }
  cudaStream_t compute_stream() const override { return context_.stream(Queue::kCompute); }
  void Enter() const override { context_.Enter(); }
  [[noreturn]] void Fail(const char* call, const char* status, bool out_of_memory) const override {
    throw out_of_memory ? MemoryError(context_.label()) : CallError(context_.label(), call, status);
  }

  void Copy(Queue queue, const void* from, size_t bytes, void* to, cudaMemcpyKind kind) {
    if (bytes == 0) return;
    context_.Enter();
    context_.Check(cudaMemcpyAsync(to, from, bytes, kind, context_.stream(queue)),
                   "cudaMemcpyAsync");
  }

  DeviceInfo info_;
  Target target_;
  Context context_;
  Blas blas_;
  std::unique_ptr<ConvolutionPlanner> planner_;
};

}  // namespace

std::unique_ptr<Device> OpenCandidate(const Candidate& candidate, DeviceOptions options) {
  // Older cards have no TF32, so the layout that suits it would only slow them down.
  if (candidate.capability < kFirstWithTf32) options.tf32 = false;
  return std::make_unique<CudaDevice>(candidate, options);
}

}  // namespace gradwire::gpu::cuda
