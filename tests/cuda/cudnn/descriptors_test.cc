#include "models/kernels/gpu/cuda/cudnn/descriptors.h"

#include <array>

#include <gtest/gtest.h>

namespace gradwire::gpu::cuda {
namespace {

using Extents = std::array<int, 4>;  // (N, C, H, W)

TEST(CudnnDescriptors, GiveTheOutputsOfAlexNetsLayers) {
  const std::array<ConvolutionShape, 7> shapes = {{{{224, 224, 3}, 64, 11, 4, 2},
                                                   {{27, 27, 64}, 192, 5, 1, 2},
                                                   {{13, 13, 192}, 384, 3, 1, 1},
                                                   {{13, 13, 384}, 256, 3, 1, 1},
                                                   {{13, 13, 256}, 256, 3, 1, 1},
                                                   {{27, 27, 96}, 256, 5, 1, 2, false, 2},
                                                   {{10, 17, 2}, 5, 3, 2, 0}}};  // not square
  for (const ConvolutionShape& shape : shapes) {
    for (const bool planar : {true, false}) {
      Extents found{};
      ASSERT_EQ(cudnnGetConvolutionNdForwardOutputDim(
                    DescribeConvolution(shape, CUDNN_FMA_MATH).get(),
                    DescribeImages(shape.input, 128, planar).get(),
                    DescribeFilters(shape, planar).get(), found.size(), found.data()),
                CUDNN_STATUS_SUCCESS);
      const ImageShape output = shape.output();
      EXPECT_EQ(found, (Extents{128, output.channels, output.height, output.width}));
    }
  }
}

Extents StridesOf(const TensorDescriptor& images) {
  cudnnDataType_t type{};
  int rank = 0;
  Extents extents{};
  Extents strides{};
  EXPECT_EQ(cudnnGetTensorNdDescriptor(images.get(), extents.size(), &type, &rank, extents.data(),
                                       strides.data()),
            CUDNN_STATUS_SUCCESS);
  return strides;
}

TEST(CudnnDescriptors, LayImagesOutWithoutGaps) {
  const ImageShape image{.height = 5, .width = 7, .channels = 3};
  EXPECT_EQ(StridesOf(DescribeImages(image, 2, /*planar=*/true)), (Extents{105, 35, 7, 1}));
  EXPECT_EQ(StridesOf(DescribeImages(image, 2, /*planar=*/false)), (Extents{105, 1, 21, 3}));
}

TEST(CudnnDescriptors, AreNullForAShapeThatCudnnRefuses) {
  EXPECT_EQ(DescribeConvolution({.stride = 0}, CUDNN_FMA_MATH), nullptr);
}

}  // namespace
}  // namespace gradwire::gpu::cuda
