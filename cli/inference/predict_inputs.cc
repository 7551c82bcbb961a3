#include "cli/inference/predict_inputs.h"

#include <numeric>
#include <utility>

#include "cli/inference/other_data.h"
#include "common/base/console.h"
#include "common/base/text.h"
#include "common/config/command_line.h"
#include "common/files/file_tree.h"
#include "data/core/data_limits.h"
#include "data/core/split_names.h"
#include "data/idx/idx_reader.h"
#include "data/images/image_files.h"

namespace gradwire {
namespace {

// Returns nothing unless the operand is an image, or a folder that holds images.
std::vector<std::filesystem::path> ImagesAt(const std::filesystem::path& operand) {
  if (!is_directory(operand)) {
    return KindOfFile(operand) == FileKind::kImage ? std::vector{operand}
                                                   : std::vector<std::filesystem::path>();
  }
  std::vector<std::filesystem::path> images;
  if (FlagGiven("split")) return images;
  std::vector<std::string> others;
  WalkFileTree(operand, [&](const std::filesystem::path& path, bool is_folder) {
    if (is_folder) return;
    if (KindOfFile(path) == FileKind::kImage) return images.push_back(path);
    others.push_back(path.lexically_relative(operand));
  });
  if (!images.empty() && !others.empty())
    Say(fmt::format("Not used in '{}', being neither JPEG nor PNG: {}", Printable(operand.string()),
                    QuotedNames(others)));
  return images;
}

}  // namespace

std::shared_ptr<const Dataset> PredictInput::Open(const TrainedModel& model,
                                                  Reading& reading) const {
  if (!images.empty()) {
    std::vector<int32_t> places(images.size());
    std::iota(places.begin(), places.end(), 0);
    return InModelChannelOrder(model, OpenImageFiles(images, std::move(places), reading), reading);
  }
  std::shared_ptr<const Dataset> examples;
  const auto error = ErrorFrom([&] { examples = OpenOtherData(model, data, reading).data; });
  if (!error) return examples;
  // The other formats come first, since some have no magic number and may begin like IDX by chance.
  if (FlagGiven("split") || !std::filesystem::is_regular_file(data) || !StartsLikeIdx(data))
    throw Error(*error);
  return ReadIdxWithoutLabels(data);
}

std::vector<PredictInput> FindPredictInputs(std::span<const std::string> operands) {
  std::vector<PredictInput> inputs;
  for (const std::string& operand : operands) {
    std::vector<std::filesystem::path> images;
    if (!IsBuiltInData(operand)) {
      if (std::error_code ignored; !std::filesystem::exists(operand, ignored))
        throw InputError("there is no file or folder '{}'; check the path", Printable(operand));
      images = ImagesAt(operand);
    }
    if (images.empty()) inputs.push_back({.data = operand});
    for (std::filesystem::path& image : images) {
      if (inputs.empty() || inputs.back().images.empty() ||
          inputs.back().images.size() == kMaxClasses)
        inputs.emplace_back();
      inputs.back().images.push_back(std::move(image));
    }
  }
  return inputs;
}

}  // namespace gradwire
