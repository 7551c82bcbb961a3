#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "data/core/dataset.h"

namespace gradwire {

// Whether the file was made by DrawSampleSheet(), which signs its pictures.
bool IsSampleSheet(const std::filesystem::path& path);

// Returns a PNG file with a row of images for each of `rows`, which hold indices into `data`. An
// image with values outside [0, 1] is rescaled. Unless it has three channels, the first is shown.
std::string DrawSampleSheet(std::shared_ptr<const Dataset> data,
                            const std::vector<std::vector<int64_t>>& rows);

}  // namespace gradwire
