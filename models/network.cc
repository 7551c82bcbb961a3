#include "models/network.h"

#include <algorithm>
#include <array>

#include <glog/logging.h>

#include "models/kernels/cpu/cpu_backend.h"
#include "models/kernels/reference/reference_backend.h"
#include "models/layers/layer.h"
#include "models/layers/softmax_loss.h"

namespace gradwire {
namespace {

std::unique_ptr<Backend> MakeBackend(const NetworkOptions& options) {
  if (options.kernels == Kernels::kReference) return std::make_unique<ReferenceBackend>();
  return std::make_unique<CpuBackend>(options.threads);
}

}  // namespace

// The layers, and where their arrays lie.
struct Network::Plan {
  // A layer with its arrays.
  struct Stage {
    std::unique_ptr<Layer> layer;
    Operands io;
    int first_tensor = 0;
    int end_tensor = 0;

    bool has_weights_below() const { return first_tensor > 0; }
  };

  Plan(const ModelSpec& model, const NetworkOptions& options);

  // Places all working arrays in `memory` and returns how many floats they take. If `memory` is
  // null it only counts.
  size_t PlaceArrays(float* memory);
  void PlaceTensors(std::span<const float> weights, std::span<float> gradient);
  Stage& StageOf(int tensor) {
    return *std::ranges::find_if(stages,
                                 [&](const Stage& stage) { return tensor < stage.end_tensor; });
  }

  int max_batch;
  ImageShape input;
  std::unique_ptr<Backend> backend;
  std::vector<Stage> stages;
  SoftmaxLoss loss;
  Operands loss_io;
};

Network::Plan::Plan(const ModelSpec& model, const NetworkOptions& options)
    : max_batch(options.max_batch),
      input(model.input),
      backend(MakeBackend(options)),
      loss(model.classes) {
  CHECK_GE(options.max_batch, 1);
  CHECK_GE(options.threads, 1);
  int tensors = 0;
  for (std::unique_ptr<Layer>& layer : MakeLayers(model)) {
    const int first_tensor = tensors;
    tensors += static_cast<int>(layer->tensors().size());
    stages.push_back({std::move(layer), {}, first_tensor, tensors});
  }
}

size_t Network::Plan::PlaceArrays(float* memory) {
  size_t used = 0;
  const auto take = [&](size_t size) {
    constexpr size_t kCacheLine = 16;
    float* array = memory ? memory + used : nullptr;
    used += (size + kCacheLine - 1) / kCacheLine * kCacheLine;
    return array;
  };
  const auto output_size = [&](const Stage& stage) {
    return max_batch * stage.layer->output().size();
  };

  // A gradient is dead once the layer below has read it, so two arrays take turns.
  std::array<size_t, 2> gradient_sizes{};
  size_t scratch_size = 0;
  for (size_t i = 0; i < stages.size(); ++i) {
    gradient_sizes[i % 2] = std::max(gradient_sizes[i % 2], output_size(stages[i]));
    scratch_size = std::max(scratch_size, stages[i].layer->ScratchSize(*backend, max_batch));
  }
  const std::array gradients = {take(gradient_sizes[0]), take(gradient_sizes[1])};
  float* scratch = take(scratch_size);

  Operands below;
  for (size_t i = 0; i < stages.size(); ++i) {
    Stage& stage = stages[i];
    stage.io.input = below.output;
    stage.io.output = take(output_size(stage));
    if (stage.layer->needs_saved()) stage.io.saved = take(output_size(stage));
    stage.io.scratch = scratch;
    stage.io.output_gradient = gradients[i % 2];
    if (stage.has_weights_below()) stage.io.input_gradient = below.output_gradient;
    below = stage.io;
  }
  loss_io = {.input = below.output,
             .output = take(output_size(stages.back())),
             .input_gradient = below.output_gradient};
  return used;
}

void Network::Plan::PlaceTensors(std::span<const float> weights, std::span<float> gradient) {
  CHECK_EQ(weights.size(), gradient.size());
  size_t offset = 0;
  for (Stage& stage : stages) {
    const std::vector<TensorSpec> tensors = stage.layer->tensors();
    if (tensors.empty()) continue;
    CHECK_LE(offset + TotalSize(tensors), weights.size());
    stage.io.weight = &weights[offset];
    stage.io.weight_gradient = &gradient[offset];
    stage.io.bias = stage.io.weight + tensors[0].size();
    stage.io.bias_gradient = stage.io.weight_gradient + tensors[0].size();
    offset += TotalSize(tensors);
  }
  CHECK_EQ(offset, weights.size());
}

Network::Network(const ModelSpec& model, const NetworkOptions& options,
                 std::span<const float> weights, std::span<float> gradient)
    : plan_(std::make_unique<Plan>(model, options)), memory_(plan_->PlaceArrays(nullptr)) {
  plan_->PlaceArrays(memory_.data());
  plan_->PlaceTensors(weights, gradient);
  for (const int tensor : options.factored) plan_->StageOf(tensor).io.weight_gradient = nullptr;
}

Network::~Network() = default;

size_t Network::MemoryNeeded(const ModelSpec& model, const NetworkOptions& options) {
  return Plan(model, options).PlaceArrays(nullptr) * sizeof(float);
}

Score Network::Forward(const Batch& batch, Pass pass, NetworkHooks& hooks) {
  CHECK_GE(batch.size(), 1);
  CHECK_LE(batch.size(), plan_->max_batch);
  CHECK_EQ(batch.inputs.size(), batch.size() * plan_->input.size());
  training_batch_.reset();
  const PassContext context{*plan_->backend, pass == Pass::kTraining, batch.noise_keys};
  plan_->stages.front().io.input = batch.inputs.data();
  for (Plan::Stage& stage : plan_->stages) {
    for (int tensor = stage.first_tensor; tensor < stage.end_tensor; ++tensor) {
      hooks.WeightsNeeded(tensor);
    }
    stage.io.batch = batch.size();
    stage.layer->Forward(context, stage.io);
  }
  plan_->loss_io.batch = batch.size();
  if (context.training) training_batch_ = batch;
  return plan_->loss.Forward(context.backend, batch.labels, plan_->loss_io);
}

void Network::Backward(float scale, NetworkHooks& hooks) {
  CHECK(training_batch_) << "Backward must follow a training pass";
  const PassContext context{*plan_->backend, true, training_batch_->noise_keys};
  plan_->loss.Backward(context.backend, training_batch_->labels, scale, plan_->loss_io);
  // Below the first weights there is nothing to learn.
  for (auto stage = plan_->stages.rbegin(); stage != plan_->stages.rend() && stage->end_tensor > 0;
       ++stage) {
    stage->layer->Backward(context, stage->io);
    for (int tensor = stage->end_tensor - 1; tensor >= stage->first_tensor; --tensor) {
      hooks.GradientReady(tensor);
    }
  }
}

Factors Network::FactorsOf(int tensor) const {
  const Plan::Stage& stage = plan_->StageOf(tensor);
  if (tensor != stage.first_tensor || stage.io.weight_gradient) return {};
  const int outputs = stage.layer->output().channels;
  const auto inputs = static_cast<int>((stage.io.bias - stage.io.weight) / outputs);
  return {stage.io.batch, outputs, inputs, stage.io.output_gradient, stage.io.input};
}

std::vector<Activations> Network::OutputsOfWeightedLayers() const {
  std::vector<Activations> outputs;
  for (const Plan::Stage& stage : plan_->stages) {
    if (stage.first_tensor == stage.end_tensor) continue;
    const ImageShape shape = stage.layer->output();
    outputs.push_back({{stage.io.output, stage.io.batch * shape.size()}, shape.channels});
  }
  return outputs;
}

}  // namespace gradwire
