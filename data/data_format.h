// What a data format provides. To add one, write its Find function and list it in data_format.cc.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "data/open_data.h"

namespace gradwire {

// A split that has been found but not yet read.
struct SplitSource {
  std::filesystem::path path;  // for messages
  std::function<std::shared_ptr<const Dataset>(Reading&)> read;
  SplitFiles files;
};

// The splits at a path: at least one. A lone file counts as `train`, whatever its name.
struct DataSource {
  std::optional<SplitSource> train;
  std::optional<SplitSource> test;
};

// `flag` and `choices`, what it takes, are for messages. Throws an InputError if there is no data.
DataSource FindDataAt(const std::string& path, std::string_view flag, std::string_view choices);

// Whether `path`, where `source` was found, means its test split when one split is wanted. It does
// not if it names a training file that has the test files beside it.
bool StandsForTestSplit(const std::filesystem::path& path, const DataSource& source);

// It settles the schema.
DataSplits ReadTrainingSplit(const SplitSource& source, const std::string& origin,
                             Reading& reading);
// Throws an Error unless the examples have the training examples' shape.
void AddTestSplit(const SplitSource& source, DataSplits& splits, Reading& reading);

// The formats. Each returns nothing unless the existing file or folder at `path` is in its format,
// and throws an Error if it is but cannot be used.
std::optional<DataSource> FindPackedData(const std::filesystem::path& path);
std::optional<DataSource> FindIdxData(const std::filesystem::path& path);
std::optional<DataSource> FindTableData(const std::filesystem::path& path);
std::optional<DataSource> FindLmdbData(const std::filesystem::path& path);
std::optional<DataSource> FindTfRecordData(const std::filesystem::path& path);
std::optional<DataSource> FindCifarData(const std::filesystem::path& path);
std::optional<DataSource> FindImageFolderData(const std::filesystem::path& path);
// One image, or a folder with fewer than two classes, which may as well be another format's.
std::optional<DataSource> FindFewImagesData(const std::filesystem::path& path);

}  // namespace gradwire
