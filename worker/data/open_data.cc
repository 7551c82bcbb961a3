#include "worker/data/open_data.h"

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "common/base/error.h"
#include "worker/data/data_format.h"
#include "worker/data/named_data.h"
#include "worker/data/published_sets.h"
#include "worker/data/synthetic.h"

namespace gradwire {
namespace {

struct DataFormat {
  std::string_view description;
  std::optional<DataSource> (*find)(const std::filesystem::path& path);
};

// Asked in order.
constexpr DataFormat kDataFormats[] = {
    {"IDX files named like train-images-idx3-ubyte and train-labels-idx1-ubyte", FindIdxData},
};

constexpr std::string_view kSyntheticName = "synthetic";

const PublishedSet* PublishedSetNamed(const std::string& name) {
  const std::span<const PublishedSet> sets = PublishedSets();
  const auto set = std::ranges::find(sets, name, &PublishedSet::name);
  return set == sets.end() ? nullptr : &*set;
}

std::string BuiltInNames() {
  std::string names;
  for (const PublishedSet& set : PublishedSets()) names += set.name + ", ";
  return names.append(kSyntheticName);
}

// `choices` is what the flag takes, for when nothing is at `path`.
DataSource FindDataAt(const std::string& path, std::string_view flag, std::string_view choices) {
  std::error_code error;
  if (!std::filesystem::exists(path, error)) {
    if (!error) throw InputError("{} '{}' does not exist; give {}", flag, path, choices);
    throw InputError("cannot read {} '{}': {}; check its path and permissions", flag, path,
                     ErrnoText(error.value()));
  }
  std::string formats;
  for (const DataFormat& format : kDataFormats) {
    if (std::optional<DataSource> source = format.find(path)) return *std::move(source);
    formats.append(formats.empty() ? "" : ", or ").append(format.description);
  }
  throw InputError("{} '{}' holds no data in a known format; give {}", flag, path, formats);
}

DataSplits OpenOwnSplits(const DataRequest& request) {
  if (request.data == kSyntheticName) {
    return MakeSyntheticData(request.synthetic_shape, request.synthetic_classes, request.seed);
  }
  if (const PublishedSet* set = PublishedSetNamed(request.data)) {
    return OpenNamedData(*set, PublishedSets(), DataPlaces::FromEnvironment());
  }
  const DataSource source =
      FindDataAt(request.data, "--data", "a path or one of " + BuiltInNames());
  if (!source.train) {
    throw InputError("--data '{}' holds only test files; add the training files, or name one file",
                     request.data);
  }
  DataSplits splits = ReadTrainingSplit(*source.train, request.data);
  if (source.test && request.test_data.empty()) AddTestSplit(*source.test, splits);
  return splits;
}

}  // namespace

bool IsBuiltInData(const std::string& data) {
  return data == kSyntheticName || PublishedSetNamed(data) != nullptr;
}

DataSplits OpenData(const DataRequest& request) {
  // Found first, so that a misspelt path does not wait for a download.
  std::optional<SplitSource> test;
  if (!request.test_data.empty()) {
    const DataSource source =
        FindDataAt(request.test_data, "--test_data", "the path of a file or a folder");
    test = source.test && std::filesystem::is_directory(request.test_data) ? source.test
                                                                           : source.train;
  }
  DataSplits splits = OpenOwnSplits(request);
  if (test) AddTestSplit(*test, splits);
  return splits;
}

}  // namespace gradwire
