#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/tensors/batch.h"
#include "common/tensors/factors.h"
#include "common/tensors/float_buffer.h"
#include "models/kernels/gpu/mirror.h"
#include "models/model_spec.h"

namespace gradwire {

// Lets weights arrive and gradients leave layer by layer. `tensor` indexes TensorsOf(model). Both
// are called on the thread that runs the pass, outside any parallel region, and may throw.
class NetworkHooks {
 public:
  virtual ~NetworkHooks() = default;
  // Called once per tensor in a forward pass, first to last, before its weights are read.
  virtual void WeightsNeeded(int /*tensor*/) {}
  // Called once per tensor in a backward pass, last to first. The tensor's gradient is final, and
  // neither it nor the weights are touched again until the next WeightsNeeded(tensor).
  virtual void GradientReady(int /*tensor*/) {}
};

enum class Pass { kTraining, kEvaluation };
enum class Kernels { kCpu, kReference };

struct NetworkOptions {
  int max_batch = 1;
  int threads = 1;
  Kernels kernels = Kernels::kCpu;
  std::vector<int> factored;  // dense weights whose gradient is left as Factors, and not written
  // If set, it computes there instead of with `kernels`. It must outlive the network.
  gpu::Device* device = nullptr;
  // The weights and the gradient are then not copied at all, but left to the user of
  // DeviceTensors().
  bool stays_on_device = false;
};

struct Activations {
  std::span<const float> values;  // (N, H, W, units)
  int units = 0;
};

// A model's layers chained under a softmax cross-entropy loss. All tensors are allocated in the
// constructor. With equal options on one type of processor, results repeat bit for bit. One thread
// at a time may call it.
class Network {
 public:
  // `weights` and `gradient` are flat arrays of TensorsOf(model), and must outlive the network.
  Network(const ModelSpec& model, const NetworkOptions& options, std::span<const float> weights,
          std::span<float> gradient);
  ~Network();

  // Bytes that such a network allocates, without the weights and the gradient.
  static size_t MemoryNeeded(const ModelSpec& model, const NetworkOptions& options);

  // A weight that is not finite shows as a loss that is not finite.
  Score Forward(const Batch& batch, Pass pass, NetworkHooks& hooks);

  // Overwrites the gradient with that of `scale` times the last training pass's summed loss. That
  // pass's batch must still be alive, and no other pass may have begun since.
  void Backward(float scale, NetworkHooks& hooks);

  // During the tensor's GradientReady(). Of no examples if it is not factored.
  Factors FactorsOf(int tensor) const;

  // From the last forward pass: (N, classes).
  std::span<const float> Probabilities() const;
  // From the last forward pass, first to last, and after a layer's ReLU if it has one.
  std::vector<Activations> OutputsOfWeightedLayers() const;
  // During the tensor's GradientReady(), wherever they stay. A factored one has no gradient.
  std::span<const float> WeightsOf(int tensor) const;
  std::span<const float> GradientOf(int tensor) const;

  // Only with a device. What is queued on it after Backward() sees that pass's gradient.
  std::span<const gpu::Mirror::Tensor> DeviceTensors() const { return mirror_->tensors(); }
  // Says that batches will lie in this memory, which outlives the network, so as to copy them
  // faster.
  void ExpectBatchesIn(std::span<const float> memory);

 private:
  struct Plan;

  void PlaceOnHost();
  void PlaceOnDevice(gpu::Device& device);
  void StartDownload(int tensor);

  std::unique_ptr<Plan> plan_;
  const bool stays_on_device_;
  FloatBuffer memory_;                   // without a device
  std::unique_ptr<gpu::Mirror> mirror_;  // with one
  std::optional<Batch> training_batch_;  // set while the activations are those of a training pass
};

}  // namespace gradwire
