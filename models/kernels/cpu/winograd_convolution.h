#pragma once

#include "models/kernels/backend.h"
#include "models/kernels/cpu/matrix_product.h"
#include "models/kernels/cpu/parallel.h"
#include "models/kernels/cpu/planes.h"
#include "models/kernels/cpu/winograd.h"

namespace gradwire {

// One pass of an ungrouped convolution over a batch. After the transforms of winograd.h, each of a
// scheme's points is an independent matrix product over the channels:
//
//   outputs (tiles, filters) = inputs (tiles, channels) x filters (channels, filters)
//
// The batch is cut into blocks whose matrices fit one thread's share of the cache. Gradients are
// summed block by block, so they do not depend on the number of threads. More threads only take
// more blocks at once, which is called a group. Strides are folded into channels as planes.h
// describes.
class WinogradConvolution {
 public:
  static bool Supports(const ConvolutionShape& shape);

  // This only lays out io.scratch, which may be null if just scratch_size() is wanted.
  WinogradConvolution(const ConvolutionShape& shape, const Operands& io, int threads);

  // It is never larger for a smaller batch.
  size_t scratch_size() const { return scratch_size_; }

  void Forward() const;
  void Backward() const;

 private:
  // One matrix per point, each in panels.
  struct PointMatrices {
    float* data;
    int rows;
    int columns;

    // An odd number of cache lines, so that a square's cells fall into different cache sets.
    ptrdiff_t point_step() const { return (static_cast<ptrdiff_t>(rows) * columns) | kPanel; }
    Matrix operator[](int point) const {
      return Matrix::InPanels(data + point * point_step(), rows);
    }
  };
  struct Group {
    int first_example;
    int examples;
    int first_block;
    int blocks;
  };

  float* TakeScratch(size_t size);
  PointMatrices TakeMatrices(int rows, int columns);
  Square SquareAt(const PointMatrices& matrices, int row, int column) const;

  template <typename Visit>
  void ForEachGroup(Visit visit) const;
  template <typename Visit>
  void ForEachBlock(Group group, Visit visit) const;
  template <typename Visit>
  void ForEachPlane(Group group, int channels, Visit visit) const;
  template <typename Visit>
  void ForEachTile(const Plane& plane, const PointMatrices& matrices, int example,
                   Visit visit) const;
  template <typename Visit>
  void ForEachTap(int filter, int channel, Visit visit) const;
  template <typename ProductAt, typename MultiplyPart>
  void MultiplyPoints(ProductAt product_at, MultiplyPart multiply) const;

  void TransformFilters(const PointMatrices& to, bool rows_are_filters) const;
  void TransformInputs(Group group) const;
  void StoreOutputs(Group group) const;
  void TransformOutputGradients(Group group) const;
  void AddBiasGradient(Group group) const;
  void AddFilterGradients(Group group) const;
  void StoreInputGradients(Group group) const;
  void StoreFilterGradients() const;

  ConvolutionShape shape_;
  ImageShape output_;
  Operands io_;
  int threads_;
  const WinogradScheme& scheme_;
  int channels_;  // with the stride folded in, and rounded up to whole panels
  int filters_;   // rounded up to whole panels
  int tiles_down_;
  int tiles_across_;
  int tiles_;  // per example
  EvenSplit blocks_;
  int blocks_per_group_;
  Plane plane_;  // the first thread's plane, which the others' follow

  size_t scratch_size_ = 0;
  PointMatrices filter_points_;           // (filters, channels), transposed in the forward pass
  PointMatrices filter_gradient_points_;  // (filters, channels)
  PointMatrices input_points_;            // (group's tiles, channels), or their gradients
  PointMatrices output_points_;           // (group's tiles, filters), or their gradients
  float* blank_;                          // (group's examples, H', W')
};

}  // namespace gradwire
