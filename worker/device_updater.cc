#include "optim/device_optimizer.h"
#include "worker/updater.h"

namespace gradwire {
namespace {

class DeviceUpdater : public Updater {
 public:
  DeviceUpdater(const UpdaterParts& parts, gpu::Device& device)
      : device_(device),
        values_(parts.values),
        optimizer_(device, parts.optimizer, parts.learner.DeviceTensors()) {
    optimizer_.Upload(values_);
  }

  void Accumulate() override { optimizer_.Accumulate(); }
  void Update(double learning_rate, int64_t number) override {
    optimizer_.Apply({learning_rate, number});
  }
  void Finish() override { gpu::Finish(device_, gpu::Queue::kCompute); }
  void CopyWeightsToHost() override { optimizer_.Download(values_); }

 private:
  gpu::Device& device_;
  const std::span<float> values_;
  DeviceOptimizer optimizer_;
};

}  // namespace

std::unique_ptr<Updater> MakeDeviceUpdater(const UpdaterParts& parts, gpu::Device& device) {
  return std::make_unique<DeviceUpdater>(parts, device);
}

}  // namespace gradwire
