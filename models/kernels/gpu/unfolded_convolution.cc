#include "models/kernels/gpu/unfolded_convolution.h"

#include <algorithm>

#include "models/kernels/gpu/launch.h"

namespace gradwire::gpu {
namespace {

class UnfoldedConvolution : public Convolution {
 public:
  UnfoldedConvolution(Device& device, Program& kernels, const ConvolutionShape& shape, int batch)
      : device_(device),
        kernels_(kernels),
        window_{shape.input, shape.output(), shape.kernel, shape.stride, shape.padding},
        batch_(batch),
        filters_(shape.filters),
        patch_(shape.filter_size()),
        pixels_(shape.output().size() / filters_),
        at_once_(std::clamp<size_t>(kMostFloats / (pixels_ * patch_), 1, batch)) {}

  bool planar() const override { return false; }
  size_t workspace_bytes() const override { return at_once_ * pixels_ * patch_ * sizeof(float); }

  void Forward(const float* input, const float* filters, float* output, void* workspace) override {
    auto* patches = static_cast<float*>(workspace);
    ForEachPart([&](size_t first, size_t rows) {
      Launch(kernels_, "Unfold", rows * patch_, window_, first, input, patches);
      device_.Multiply({.rows = rows,
                        .columns = filters_,
                        .depth = patch_,
                        .a = patches,
                        .b = filters,
                        .b_transposed = true,
                        .c = output + first * pixels_ * filters_});
    });
  }

  void InputGradient(const float* output_gradient, const float* filters, float* input_gradient,
                     void* workspace) override {
    auto* patches = static_cast<float*>(workspace);
    ForEachPart([&](size_t first, size_t rows) {
      device_.Multiply({.rows = rows,
                        .columns = patch_,
                        .depth = filters_,
                        .a = output_gradient + first * pixels_ * filters_,
                        .b = filters,
                        .c = patches});
      Launch(kernels_, "Fold", rows / pixels_ * window_.input.size(), window_, first, patches,
             input_gradient);
    });
  }

  void FilterGradient(const float* output_gradient, const float* input, float* filter_gradient,
                      void* workspace) override {
    auto* patches = static_cast<float*>(workspace);
    ForEachPart([&](size_t first, size_t rows) {
      Launch(kernels_, "Unfold", rows * patch_, window_, first, input, patches);
      device_.Multiply({.rows = filters_,
                        .columns = patch_,
                        .depth = rows,
                        .a = output_gradient + first * pixels_ * filters_,
                        .a_transposed = true,
                        .b = patches,
                        .c = filter_gradient,
                        .add = first > 0});
    });
  }

 private:
  static constexpr size_t kMostFloats = 16 << 20;

  // Calls run(its first example, its windows) for each part of the batch.
  template <typename Run>
  void ForEachPart(const Run& run) const {
    for (size_t first = 0; first < batch_; first += at_once_)
      run(first, std::min(at_once_, batch_ - first) * pixels_);
  }

  Device& device_;
  Program& kernels_;
  const Window window_;
  const size_t batch_;
  const size_t filters_;
  const size_t patch_;    // values under one window
  const size_t pixels_;   // of one output image
  const size_t at_once_;  // examples
};

}  // namespace

std::unique_ptr<Convolution> MakeUnfoldedConvolution(Device& device, Program& kernels,
                                                     const ConvolutionShape& shape, int batch) {
  return std::make_unique<UnfoldedConvolution>(device, kernels, shape, batch);
}

}  // namespace gradwire::gpu
