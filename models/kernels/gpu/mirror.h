#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/tensors/batch.h"
#include "common/tensors/factors.h"
#include "models/kernels/gpu/memory.h"

namespace gradwire::gpu {

// A network's arrays on a device, and the copies between them and the host's. Copies run on the
// second queue, beside the layers that do not need them.
class Mirror {
 public:
  // The device's copy of one tensor.
  struct Tensor {
    size_t size = 0;
    Array weights;
    Array gradient;  // empty if it is factored
  };

  Mirror(Device& device, int max_batch, ImageShape input);
  ~Mirror();

  // The host's arrays that copies will use. They must outlive the mirror.
  void Pin(std::span<const float> host) { pinned_.emplace_back(device_, host); }

  float* AddArray(size_t size) { return arrays_.emplace_back(device_, size).data(); }
  const Tensor& AddTensor(size_t size, bool factored);
  std::span<const Tensor> tensors() const { return tensors_; }

  // Begins a pass, and returns the device's copy of the batch. The host's is in use until the pass
  // has its score; so are the weights that are uploaded for it.
  Batch Upload(const Batch& batch);
  void UploadWeights(int tensor, std::span<const float> weights);

  // These start to fetch what the kernels queued so far will leave.
  void DownloadGradient(int tensor, std::span<float> gradient);
  void DownloadFactors(int tensor, const Factors& factors);
  void AwaitDownload(int tensor) { returns_[tensor].arrived->Await(); }
  // Once they are there.
  const Factors& FactorsOf(int tensor) const { return returns_[tensor].factors; }

  // A copy of any array for a rare look at it, valid until the next pass.
  std::span<const float> Look(const float* array, size_t size);

 private:
  struct Examples {
    Array inputs;
    Array labels;
    Array noise_keys;
  };
  struct Return {
    std::unique_ptr<Event> arrived;
    std::optional<PinnedBuffer> factor_floats;
    Factors factors;
  };

  // What `later` is given from now on runs after all that `earlier` has.
  void Order(Queue earlier, Queue later);

  Device& device_;
  const int max_batch_;
  const std::unique_ptr<Event> order_;
  std::vector<Pinned> pinned_;
  std::vector<Array> arrays_;
  std::vector<Tensor> tensors_;
  std::vector<Return> returns_;  // by tensor
  // A batch is uploaded while the backward pass of the one before may still run.
  std::array<Examples, 2> examples_;
  std::vector<FloatBuffer> looks_;
};

}  // namespace gradwire::gpu
