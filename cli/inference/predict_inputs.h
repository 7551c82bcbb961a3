// From the operands of `gradwire predict` to examples with names.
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

  // An image's label is its place in `images`, which tells whose it is if some are skipped.
  std::shared_ptr<const Dataset> Open(const TrainedModel& model, Reading& reading) const;
};

// In the operands' order, and a folder's images in that of their paths. Throws an InputError.
std::vector<PredictInput> FindPredictInputs(std::span<const std::string> operands);

}  // namespace gradwire
