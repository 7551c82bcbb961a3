#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "data/core/dataset.h"

namespace gradwire {

// Whether the file is one that DrawSampleSheet() made, and no other picture.
bool IsSampleSheet(const std::filesystem::path& path);

// A PNG file with a row of images for each of `rows`, which are indices into `data`. Values that
// are not from 0 to 1 are stretched to that. Of other than three channels it shows the first.
std::string DrawSampleSheet(std::shared_ptr<const Dataset> data,
                            const std::vector<std::vector<int64_t>>& rows);

}  // namespace gradwire
