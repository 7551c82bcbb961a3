#include "models/kernels/gpu/cuda/cudnn/cudnn_convolution.h"

#include <algorithm>
#include <array>
#include <optional>

#include "models/kernels/gpu/cuda/cudnn/choice.h"
#include "models/kernels/gpu/cuda/cudnn/descriptors.h"
#include "models/kernels/gpu/cuda/cudnn/passes.h"
#include "models/kernels/gpu/cuda/cudnn/trial_arrays.h"

namespace gradwire::gpu::cuda {
namespace {

constexpr int kMaxResults = 32;  // eight algorithms at most, with four types of math

bool IsOutOfMemory(cudnnStatus_t status) {
#if CUDNN_MAJOR >= 9
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) return true;
#endif
  return status == CUDNN_STATUS_ALLOC_FAILED;
}

// `Calls` is one of passes.h, and the others are the descriptors of its three arrays.
template <typename Calls, typename First, typename Second, typename Written>
class Pass {
 public:
  using Result = typename Calls::Result;

  Pass(const Session& session, First first, Second second, Written written)
      : session_(session), first_(first), second_(second), written_(written) {}

  size_t workspace_bytes() const { return chosen_.memory; }

  // Chooses by cuDNN's heuristics. False if no algorithm will do.
  bool Estimate(const ConvolutionShape& shape, size_t workspace_cap) {
    return Select(shape, workspace_cap, [&](int* count, Result* results) {
      return Calls::kEstimate(session_.handle, first_, second_, convolution_.get(), written_,
                              kMaxResults, count, results);
    });
  }

  // Chooses by running each algorithm, which blocks.
  bool Time(const ConvolutionShape& shape, size_t workspace_cap, const float* first,
            const float* second, float* written, void* workspace) {
    return Select(shape, workspace_cap, [&](int* count, Result* results) {
      return Calls::kTime(session_.handle, first_, first, second_, second, convolution_.get(),
                          written_, written, kMaxResults, count, results, workspace, workspace_cap);
    });
  }

  void Run(const float* first, const float* second, float* written, void* workspace) const {
    const float one = 1;
    const float zero = 0;
    session_.card.Enter();
    const cudnnStatus_t status =
        Calls::kRun(session_.handle, &one, first_, first, second_, second, convolution_.get(),
                    chosen_.algo, workspace, chosen_.memory, &zero, written_, written);
    if (status != CUDNN_STATUS_SUCCESS) Fail(status);
  }

 private:
  bool Select(const ConvolutionShape& shape, size_t workspace_cap, const auto& rank) {
    convolution_ = DescribeConvolution(shape, RequestedMath(session_.options));
    if (!convolution_) return false;
    std::array<Result, kMaxResults> results{};
    int count = 0;
    if (!Succeeded(rank(&count, results.data()))) return false;
    // Choose() makes its last call for the result that it returns, so the descriptor keeps that
    // result's math type.
    const std::optional<Result> chosen =
        Choose(std::span<const Result>(results.data(), count), session_.options, workspace_cap,
               [this](const Result& result) { return Adopt(result); });
    if (chosen) chosen_ = *chosen;
    return chosen.has_value();
  }

  // Sets the result's math, and returns the workspace that its algorithm then needs.
  std::optional<size_t> Adopt(const Result& result) {
    size_t bytes = 0;
    if (!Succeeded(cudnnSetConvolutionMathType(convolution_.get(), result.mathType)) ||
        !Succeeded(Calls::kWorkspace(session_.handle, first_, second_, convolution_.get(), written_,
                                     result.algo, &bytes)))
      return std::nullopt;
    return bytes;
  }

  // A lack of memory must not make one worker choose differently from the others.
  bool Succeeded(cudnnStatus_t status) const {
    if (session_.options.repeatable && IsOutOfMemory(status)) Fail(status);
    return status == CUDNN_STATUS_SUCCESS;
  }

  void Fail(cudnnStatus_t status) const {
    session_.card.Fail(Calls::kName, cudnnGetErrorString(status), IsOutOfMemory(status));
  }

  const Session& session_;
  First first_;
  Second second_;
  Written written_;
  ConvolutionDescriptor convolution_;  // the pass's own, because it holds the type of math
  Result chosen_{};
};

class CudnnConvolution final : public Convolution {
 public:
  CudnnConvolution(const Session& session, const ConvolutionShape& shape, int batch)
      : session_(session),
        // cuDNN's Winograd and FFT algorithms need the planar layout, and tensor cores need the
        // channels last.
        planar_(!session.options.tf32),
        input_(DescribeImages(shape.input, batch, planar_)),
        output_(DescribeImages(shape.output(), batch, planar_)),
        filters_(DescribeFilters(shape, planar_)),
        forward_(session, input_.get(), filters_.get(), output_.get()),
        input_gradient_(session, filters_.get(), output_.get(), input_.get()),
        filter_gradient_(session, input_.get(), output_.get(), filters_.get()) {}

  bool ChooseAlgorithms(const ConvolutionShape& shape, int batch, bool with_input_gradient) {
    if (!input_ || !output_ || !filters_) return false;
    const size_t cap = WorkspaceCap(session_.options, session_.card.device().FreeBytes());
    if (!session_.options.repeatable && Time(shape, batch, with_input_gradient, cap)) return true;
    return forward_.Estimate(shape, cap) && filter_gradient_.Estimate(shape, cap) &&
           (!with_input_gradient || input_gradient_.Estimate(shape, cap));
  }

  bool planar() const override { return planar_; }

  size_t workspace_bytes() const override {
    return std::max({forward_.workspace_bytes(), input_gradient_.workspace_bytes(),
                     filter_gradient_.workspace_bytes()});
  }

  void Forward(const float* input, const float* filters, float* output, void* workspace) override {
    forward_.Run(input, filters, output, workspace);
  }

  void InputGradient(const float* output_gradient, const float* filters, float* input_gradient,
                     void* workspace) override {
    input_gradient_.Run(filters, output_gradient, input_gradient, workspace);
  }

  void FilterGradient(const float* output_gradient, const float* input, float* filter_gradient,
                      void* workspace) override {
    filter_gradient_.Run(input, output_gradient, filter_gradient, workspace);
  }

 private:
  using Images = cudnnTensorDescriptor_t;
  using Filters = cudnnFilterDescriptor_t;

  bool Time(const ConvolutionShape& shape, int batch, bool with_input_gradient, size_t cap) {
    const TrialArrays trial(session_.card, shape, batch, cap);
    if (!trial.complete()) return false;
    void* workspace = trial.workspace();
    return forward_.Time(shape, cap, trial.input(), trial.filters(), trial.output(), workspace) &&
           filter_gradient_.Time(shape, cap, trial.input(), trial.output(), trial.filters(),
                                 workspace) &&
           (!with_input_gradient || input_gradient_.Time(shape, cap, trial.filters(),
                                                         trial.output(), trial.input(), workspace));
  }

  const Session& session_;
  bool planar_;
  TensorDescriptor input_, output_;
  FilterDescriptor filters_;
  Pass<ForwardCalls, Images, Filters, Images> forward_;
  Pass<InputGradientCalls, Filters, Images, Images> input_gradient_;
  Pass<FilterGradientCalls, Images, Images, Filters> filter_gradient_;
};

}  // namespace

std::unique_ptr<Convolution> PlanWithCudnn(const Session& session, const ConvolutionShape& shape,
                                           int batch, bool with_input_gradient) {
  session.card.Enter();
  auto convolution = std::make_unique<CudnnConvolution>(session, shape, batch);
  if (!convolution->ChooseAlgorithms(shape, batch, with_input_gradient)) return nullptr;
  return convolution;
}

}  // namespace gradwire::gpu::cuda
