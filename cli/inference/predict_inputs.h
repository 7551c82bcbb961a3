// Turns the operands of `gradwire predict` into datasets.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "setup/trained_model.h"

namespace gradwire {

// Either some image files, or one file or folder of other data.
struct PredictInput {
  std::vector<std::filesystem::path> images;
  std::string data;

  // Labels each image with its index in `images`, which identifies it even if others are skipped.
  std::shared_ptr<const Dataset> Open(const TrainedModel& model, Reading& reading) const;
};

// Keeps the operands' order, and sorts a folder's images by path. Throws an InputError.
std::vector<PredictInput> FindPredictInputs(std::span<const std::string> operands);

}  // namespace gradwire
