#include <fmt/core.h>

#include "tests/device/altered_device.h"
#include "tests/device/kernel_bench.h"
#include "tests/device/on_device.h"

namespace gradwire {
namespace {

void ExpectConvolution(KernelBench& bench, const ConvolutionShape& shape, int batch,
                       double tolerance = 2e-5) {
  SCOPED_TRACE(fmt::format("{} of {}x{}x{}, {} filters of {}, stride {}, padding {}", batch,
                           shape.input.height, shape.input.width, shape.input.channels,
                           shape.filters, shape.kernel, shape.stride, shape.padding));
  bench.ExpectReference(
      ArraysFor(shape, batch), tolerance,
      [&](const Backend& backend, const Operands& io) { backend.ConvolutionForward(shape, io); },
      [&](const Backend& backend, const Operands& io) { backend.ConvolutionBackward(shape, io); },
      [&](const Backend& backend) { return backend.ConvolutionScratch(shape, batch); });
}

void ExpectAlexNetsKinds(KernelBench& bench, double tolerance = 2e-5) {
  ExpectConvolution(bench, {{35, 42, 3}, 16, 11, 4, 2, true}, 2, tolerance);
  ExpectConvolution(bench, {{9, 7, 16}, 33, 5, 1, 2, true}, 3, tolerance);
  ExpectConvolution(bench, {{6, 7, 70}, 115, 3, 1, 1, true}, 1, tolerance);
}

// cuDNN may choose Winograd's algorithm or an FFT, which round more than a sum does.
double ToleranceOn(const std::string& kind) { return kind == "cuda" ? 2e-4 : 2e-5; }

TEST_P(OnDevice, ConvolutionsOfAnyKernelStrideAndPaddingMatchTheReference) {
  KernelBench bench(device_.get());
  ExpectAlexNetsKinds(bench, ToleranceOn(GetParam()));
  uint64_t draws = 0;
  const auto draw = [&](int low, int high) {
    return low + static_cast<int>(RandomBits(11, draws++) % (high - low + 1));
  };
  for (int kernel = 1; kernel <= 6; ++kernel) {
    for (int stride = 1; stride <= 3; ++stride) {
      const ImageShape input{draw(kernel, 14), draw(kernel, 14), draw(1, 6)};
      ExpectConvolution(bench, {input, draw(1, 19), kernel, stride, draw(0, 3), draw(0, 1) == 1},
                        draw(1, 3), ToleranceOn(GetParam()));
    }
  }
}

TEST_P(OnDevice, GroupedConvolutionsMatchTheReference) {
  KernelBench bench(device_.get());
  ExpectConvolution(bench, {{9, 7, 36}, 34, 5, 1, 2, true, 2}, 3, ToleranceOn(GetParam()));
  ExpectConvolution(bench, {{8, 11, 9}, 6, 3, 2, 1, false, 3}, 2, ToleranceOn(GetParam()));
  ExpectConvolution(bench, {{6, 5, 5}, 5, 3, 1, 0, true, 5}, 2, ToleranceOn(GetParam()));
}

TEST_P(OnDevice, AFirstConvolutionNeedsNoInputGradient) {
  KernelBench bench(device_.get());
  for (const ConvolutionShape& shape : {ConvolutionShape{{14, 13, 1}, 32, 5, 1, 2, true},
                                        {{9, 10, 3}, 67, 5, 1, 2, true},
                                        {{11, 8, 1}, 3, 3, 2, 0},
                                        {{10, 12, 7}, 5, 9, 1, 1},
                                        {{7, 6, 6}, 8, 3, 1, 1, true, 2}}) {
    LayerArrays arrays = ArraysFor(shape, 3);
    arrays.input_gradient = std::vector<float>();
    bench.ExpectReference(
        arrays, ToleranceOn(GetParam()),
        [&](const Backend& backend, const Operands& io) { backend.ConvolutionForward(shape, io); },
        [&](const Backend& backend, const Operands& io) { backend.ConvolutionBackward(shape, io); },
        [&](const Backend& backend) { return backend.ConvolutionScratch(shape, 3); });
  }
}

TEST_P(OnGpu, TimedAlgorithmsAndTf32StayCloseToTheReference) {
  for (const bool tf32 : {false, true}) {
    Open({.tf32 = tf32, .repeatable = false});
    KernelBench bench(device_.get());
    ExpectAlexNetsKinds(bench, tf32 ? 5e-3 : ToleranceOn(GetParam()));
  }
}

TEST_P(OnGpu, OurOwnConvolutionTakesALargeBatchInParts) {
  AlteredDevice without_vendor(*device_);
  KernelBench bench(&without_vendor);
  ExpectAlexNetsKinds(bench);
  // The reference adds some 100,000 terms one by one in floats.
  ExpectConvolution(bench, {{200, 190, 2}, 1, 10, 1, 3, true}, 3, 1e-4);
  ExpectConvolution(bench, {{200, 190, 2}, 2, 10, 1, 3, true, 2}, 3, 1e-4);
}

// Takes and yields PyTorch's layouts, as cuDNN does in full precision, and computes on the host.
class PlanarReference : public gpu::Convolution {
 public:
  PlanarReference(gpu::Device& device, ConvolutionShape shape, int batch)
      : device_(device), shape_(shape), arrays_(ArraysFor(shape, batch)) {
    shape_.relu = false;
    std::ranges::fill(arrays_.bias, 0.0F);
  }

  bool planar() const override { return true; }
  size_t workspace_bytes() const override { return 0; }

  void Forward(const float* input, const float* filters, float* output, void*) override {
    Take(input, shape_.input.channels, arrays_.input);
    Take(filters, 1, arrays_.weight);
    ReferenceBackend().ConvolutionForward(shape_, arrays_.Bind());
    Give(arrays_.output, shape_.filters, output);
  }
  void InputGradient(const float* output_gradient, const float* filters, float* input_gradient,
                     void*) override {
    Take(output_gradient, shape_.filters, arrays_.output_gradient);
    Take(filters, 1, arrays_.weight);
    ReferenceBackend().ConvolutionBackward(shape_, arrays_.Bind());
    Give(arrays_.input_gradient, shape_.input.channels, input_gradient);
  }
  void FilterGradient(const float* output_gradient, const float* input, float* filter_gradient,
                      void*) override {
    Take(output_gradient, shape_.filters, arrays_.output_gradient);
    Take(input, shape_.input.channels, arrays_.input);
    ReferenceBackend().ConvolutionBackward(shape_, arrays_.Bind());
    Give(arrays_.weight_gradient, 1, filter_gradient);
  }

 private:
  // An array with only one channel has the same order in both layouts.
  void Take(const float* array, int planes, std::vector<float>& host) {
    std::vector<float> planar(host.size());
    device_.Download(gpu::Queue::kCompute, array, planar.size() * sizeof(float), planar.data());
    gpu::Finish(device_, gpu::Queue::kCompute);
    const int batch = planes == 1 ? 1 : arrays_.batch;
    ReferenceBackend().Transpose(batch, planes, host.size() / batch / planes, planar.data(),
                                 host.data());
  }
  void Give(const std::vector<float>& host, int planes, float* array) {
    std::vector<float> planar(host.size());
    const int batch = planes == 1 ? 1 : arrays_.batch;
    ReferenceBackend().Transpose(batch, host.size() / batch / planes, planes, host.data(),
                                 planar.data());
    device_.Upload(gpu::Queue::kCompute, planar.data(), planar.size() * sizeof(float), array);
    gpu::Finish(device_, gpu::Queue::kCompute);
  }

  gpu::Device& device_;
  ConvolutionShape shape_;
  LayerArrays arrays_;
};

TEST_P(OnGpu, AVendorsConvolutionMayWantPlanarImages) {
  AlteredDevice planar(*device_);
  int planned = 0;
  planar.plan = [&](const ConvolutionShape& shape, int batch) {
    ++planned;
    return std::make_unique<PlanarReference>(*device_, shape, batch);
  };
  KernelBench bench(&planar);
  ExpectAlexNetsKinds(bench);
  EXPECT_EQ(planned, 3) << "once for each shape";
}

}  // namespace
}  // namespace gradwire
