// The plug-in's entry: finds out whether cuDNN works on a card.
#include <utility>

#include "common/base/error.h"
#include "models/kernels/gpu/cuda/cudnn/cudnn_convolution.h"
#include "models/kernels/gpu/cuda/cudnn/trial_arrays.h"
#include "models/kernels/gpu/cuda/owned.h"

namespace gradwire::gpu::cuda {
namespace {

using Handle = Owned<cudnnHandle_t, cudnnDestroy>;

class CudnnPlanner final : public ConvolutionPlanner {
 public:
  CudnnPlanner(Card& card, Handle handle, const DeviceOptions& options)
      : handle_(std::move(handle)), session_{card, handle_.get(), options} {}

  std::unique_ptr<Convolution> Plan(const ConvolutionShape& shape, int batch,
                                    bool with_input_gradient) override {
    return PlanWithCudnn(session_, shape, batch, with_input_gradient);
  }

 private:
  Handle handle_;
  Session session_;
};

// A cuDNN that has no code for the card still starts and offers algorithms, so only running one
// shows whether it works.
bool RunsAConvolution(Card& card, cudnnHandle_t handle, bool tf32) {
  const Session session{card, handle, {.tf32 = tf32, .repeatable = true}};
  const ConvolutionShape shape{.input = {8, 8, 8}, .filters = 8, .kernel = 3};
  const auto convolution = PlanWithCudnn(session, shape, 1, /*with_input_gradient=*/false);
  if (!convolution) return false;
  const TrialArrays trial(card, shape, 1, convolution->workspace_bytes());
  if (!trial.complete()) card.Fail("cudaMalloc", "", /*out_of_memory=*/true);
  bool launched = true;
  try {
    convolution->Forward(trial.input(), trial.filters(), trial.output(), trial.workspace());
  } catch (const Error&) {
    launched = false;
  }
  // A failure on the card itself spoils the context for our own kernels too, so it is thrown.
  const std::unique_ptr<Event> done = card.device().NewEvent();
  done->Record(Queue::kCompute);
  done->Await();
  return launched;
}

class Cudnn final : public ConvolutionLibrary {
 public:
  std::string version() const override { return fmt::format("{}.{}", major_, minor_); }

  bool Supports(int capability) const override {
    constexpr int kTuring = 75;
    return capability >= kTuring || std::pair(major_, minor_) < std::pair(9, 11);
  }

  std::unique_ptr<ConvolutionPlanner> Open(Card& card, const DeviceOptions& options) override {
    card.Enter();
    cudnnHandle_t created = nullptr;
    if (cudnnCreate(&created) != CUDNN_STATUS_SUCCESS) return nullptr;
    Handle handle(created);
    if (cudnnSetStream(created, card.compute_stream()) != CUDNN_STATUS_SUCCESS ||
        !RunsAConvolution(card, created, options.tf32))
      return nullptr;
    return std::make_unique<CudnnPlanner>(card, std::move(handle), options);
  }

 private:
  // Reads a property of the library that was loaded, whose version may differ from that of the
  // headers.
  static int Property(libraryPropertyType type) {
    int value = 0;
    cudnnGetProperty(type, &value);
    return value;
  }

  int major_ = Property(MAJOR_VERSION);
  int minor_ = Property(MINOR_VERSION);
};

}  // namespace
}  // namespace gradwire::gpu::cuda

gradwire::gpu::cuda::ConvolutionLibrary* GradwireCudnn() {
  static gradwire::gpu::cuda::Cudnn library;
  return &library;
}
