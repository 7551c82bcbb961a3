#include "models/kernels/gpu/cuda/cudnn/descriptors.h"

namespace gradwire::gpu::cuda {
namespace {

// Whatever the format, cuDNN takes the extents in the planar order.
cudnnTensorFormat_t Format(bool planar) { return planar ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC; }

}  // namespace

TensorDescriptor DescribeImages(const ImageShape& image, int batch, bool planar) {
  cudnnTensorDescriptor_t created = nullptr;
  if (cudnnCreateTensorDescriptor(&created) != CUDNN_STATUS_SUCCESS) return nullptr;
  TensorDescriptor descriptor(created);
  if (cudnnSetTensor4dDescriptor(created, Format(planar), CUDNN_DATA_FLOAT, batch, image.channels,
                                 image.height, image.width) != CUDNN_STATUS_SUCCESS)
    return nullptr;
  return descriptor;
}

FilterDescriptor DescribeFilters(const ConvolutionShape& shape, bool planar) {
  cudnnFilterDescriptor_t created = nullptr;
  if (cudnnCreateFilterDescriptor(&created) != CUDNN_STATUS_SUCCESS) return nullptr;
  FilterDescriptor descriptor(created);
  if (cudnnSetFilter4dDescriptor(created, CUDNN_DATA_FLOAT, Format(planar), shape.filters,
                                 shape.group().input.channels, shape.kernel,
                                 shape.kernel) != CUDNN_STATUS_SUCCESS)
    return nullptr;
  return descriptor;
}

ConvolutionDescriptor DescribeConvolution(const ConvolutionShape& shape, cudnnMathType_t math) {
  cudnnConvolutionDescriptor_t created = nullptr;
  if (cudnnCreateConvolutionDescriptor(&created) != CUDNN_STATUS_SUCCESS) return nullptr;
  ConvolutionDescriptor descriptor(created);
  if (cudnnSetConvolution2dDescriptor(
          created, shape.padding, shape.padding, shape.stride, shape.stride, /*dilation_h=*/1,
          /*dilation_w=*/1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT) != CUDNN_STATUS_SUCCESS ||
      cudnnSetConvolutionGroupCount(created, shape.groups) != CUDNN_STATUS_SUCCESS ||
      cudnnSetConvolutionMathType(created, math) != CUDNN_STATUS_SUCCESS)
    return nullptr;
  return descriptor;
}

}  // namespace gradwire::gpu::cuda
