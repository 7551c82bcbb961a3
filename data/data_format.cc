#include "data/data_format.h"

#include "common/base/error.h"
#include "data/data_archive.h"
#include "data/named/named_data.h"

namespace gradwire {

namespace {

struct DataFormat {
  std::string_view description;
  std::optional<DataSource> (*find)(const std::filesystem::path& path);
};

// Asked in order.
constexpr DataFormat kDataFormats[] = {
    {"a file from gradwire data import", FindPackedData},
    {"IDX files named like train-images-idx3-ubyte and train-labels-idx1-ubyte", FindIdxData},
    {"a Caffe LMDB database", FindLmdbData},
    {"TFRecord files", FindTfRecordData},
    {"CIFAR binary files", FindCifarData},
    {"a subfolder of JPEG or PNG images for each class", FindImageFolderData},
    {"a CSV, TSV or LIBSVM file", FindTableData},  // late, as text has no magic number
    {"", FindFewImagesData},
};

void CreditToArchive(DataSource& source, const std::filesystem::path& archive) {
  if (source.train) source.train->files = {archive};
  if (source.test) source.test->files = {archive};
}

}  // namespace

DataSource FindDataAt(const std::string& path, std::string_view flag, std::string_view choices) {
  std::error_code error;
  if (!std::filesystem::exists(path, error)) {
    if (!error) throw InputError("{} '{}' does not exist; give {}", flag, path, choices);
    throw InputError("cannot read {} '{}': {}; check its path and permissions", flag, path,
                     ErrnoText(error.value()));
  }
  const bool is_archive = IsDataArchive(path);
  const std::filesystem::path content =
      is_archive ? UnpackIntoCache(path, DataPlaces::FromEnvironment().cache).string() : path;
  std::string formats;
  for (const DataFormat& format : kDataFormats) {
    if (std::optional<DataSource> source = format.find(content)) {
      if (is_archive) CreditToArchive(*source, path);
      return *std::move(source);
    }
    if (format.description.empty()) continue;
    formats.append(formats.empty() ? "" : ", or ").append(format.description);
  }
  throw InputError("{} '{}' holds no data in a known format; give {}", flag, path, formats);
}

bool StandsForTestSplit(const std::filesystem::path& path, const DataSource& source) {
  return source.test &&
         (!source.train || is_directory(path) || source.test->files == SplitFiles{path});
}

DataSplits ReadTrainingSplit(const SplitSource& source, const std::string& origin,
                             Reading& reading) {
  DataSplits splits{.train = source.read(reading), .origin = origin, .train_files = source.files};
  reading.Settle(splits.train->shape());
  return splits;
}

void AddTestSplit(const SplitSource& source, DataSplits& splits, Reading& reading) {
  splits.test = source.read(reading);
  splits.test_files = source.files;
  const ImageShape train = splits.train->shape();
  if (const ImageShape test = splits.test->shape(); test != train) {
    throw InputError(
        "the test examples in '{}' are {}x{}x{} but the training examples are {}x{}x{}; give test "
        "data of the same shape",
        source.path.string(), test.height, test.width, test.channels, train.height, train.width,
        train.channels);
  }
}

}  // namespace gradwire
