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
  SplitFiles files;  // what another host needs
  SplitFiles parts;  // what `read` reads; FindDataAt() makes it `files` if it is left empty
};

// The splits at a path: `train`, `test` or both. A lone file counts as `train`, whatever its name.
struct DataSource {
  std::optional<SplitSource> train;
  std::optional<SplitSource> test;
  std::optional<SplitSource> validation;
  // What the readers of version 1 found instead, if that may differ.
  std::shared_ptr<const DataSource> version_1;
  std::filesystem::path folder;  // set by FindDataAt(), unless the data is one file
};

// `flag` and `choices`, what it takes, are for messages. Throws an InputError if there is no data.
DataSource FindDataAt(const std::string& path, std::string_view flag, std::string_view choices,
                      const Reading& reading);

// Adds a note that names all that is in the source's folder but in none of the `used` splits.
void NoteUnused(const DataSource& source, const std::vector<std::optional<SplitSource>>& used,
                Reading& reading);

// Whether `path`, where `source` was found, means its test split when one split is wanted. It does
// not if it names a training file that has the test files beside it.
bool StandsForTestSplit(const std::filesystem::path& path, const DataSource& source);

// Reads a test or validation split; of a file whose rows are marked, those for that `use` if there
// are any. Throws an Error unless the examples have the shape of those to `train` on.
std::shared_ptr<const Dataset> ReadHeldSplit(const SplitSource& source, HoldOut::Use use,
                                             ImageShape train, Reading& reading);

// Whether the examples came from a Caffe database that version 1 read, in its stored order.
bool HasUnknownChannelOrder(const DataSchema& schema);

// Whether a Caffe database can be read at `path`, and starts with a JPEG or PNG.
bool IsLmdbOfImageFiles(const std::filesystem::path& path);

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
