#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cli/inference/operand_command.h"
#include "common/tensors/float_buffer.h"
#include "models/kernels/gpu/device.h"
#include "setup/trained_model.h"

namespace gradwire {

// Runs a trained model over data, on the device that the flags name.
class Classifier {
 public:
  struct Answer {
    int64_t index = 0;
    int32_t label = 0;  // the data's own
    std::span<const float> probabilities;

    // The `count` likeliest classes, the likeliest first, and of equals the lowest.
    std::vector<int> Top(int count) const;
  };

  // `own`, and then those that it acts on.
  static std::vector<OperandCommand::Flag> Flags(std::vector<OperandCommand::Flag> own);

  // `model` must outlive it. Throws an Error if there is no such device.
  Classifier(const TrainedModel& model, const JobConfig& flags);

  // `data` as the model takes it. Throws an InputError, which calls it `name`, if it cannot be.
  std::shared_ptr<const Dataset> Prepare(std::shared_ptr<const Dataset> data,
                                         const std::string& name) const;

  // Answers for the first `count` examples of prepared data, in order. The score is of use only if
  // every label is one of the model's classes.
  Score Classify(const Dataset& data, int64_t count,
                 const std::function<void(const Answer&)>& take);

 private:
  const TrainedModel& model_;
  const int batch_size_;
  const int threads_;
  std::unique_ptr<gpu::Device> device_;  // null for the CPU
};

}  // namespace gradwire
