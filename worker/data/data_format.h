// What a data format provides. To add one, write its Find function and list it in open_data.cc.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "worker/data/open_data.h"

namespace gradwire {

// A split that has been found but not yet read.
struct SplitSource {
  std::filesystem::path path;  // for messages
  std::function<std::shared_ptr<const Dataset>()> read;
  SplitFiles files;
};

// The splits at a path: at least one. A lone file counts as `train`, whatever its name.
struct DataSource {
  std::optional<SplitSource> train;
  std::optional<SplitSource> test;
};

DataSplits ReadTrainingSplit(const SplitSource& source, const std::string& origin);
// Throws an Error unless the examples have the training examples' shape.
void AddTestSplit(const SplitSource& source, DataSplits& splits);

// The formats. Each returns nothing unless the existing file or folder at `path` is in its format,
// and throws an Error if it is but cannot be used.
std::optional<DataSource> FindIdxData(const std::filesystem::path& path);

}  // namespace gradwire
