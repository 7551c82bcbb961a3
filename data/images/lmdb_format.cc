// Caffe's databases: LMDB, with a Datum for each example.
#include <memory>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "data/class_labels.h"
#include "data/data_format.h"
#include "data/images/image_set.h"
#include "data/images/lmdb_file.h"
#include "data/records.pb.h"
#include "data/split_names.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;

CaffeDatum DatumAt(const LmdbFile& file, uint64_t position) {
  CaffeDatum datum;
  if (!datum.ParseFromString(file.ValueAt(position)) ||
      (datum.data().empty() && datum.float_data().empty())) {
    throw BadExample("is no Caffe Datum");
  }
  return datum;
}

StoredImage ImageInDatum(const CaffeDatum& datum) {
  if (datum.encoded()) return {.bytes = datum.data()};
  const ImageShape shape{datum.height(), datum.width(), datum.channels()};
  if (!datum.data().empty())
    return {StoredImage::kPixels, shape, Interleaved(datum.data(), shape, 1)};
  const std::string_view floats(reinterpret_cast<const char*>(datum.float_data().data()),
                                datum.float_data_size() * sizeof(float));
  return {StoredImage::kFloats, shape, Interleaved(floats, shape, sizeof(float))};
}

// Empty if `path` is neither a database's folder nor its file.
fs::path LmdbFileOf(const fs::path& path) {
  if (!IsFolder(path)) return IsRegularFile(path) && LmdbFile::HasMagic(path) ? path : fs::path();
  for (const char* ending : {"", ".gz", ".xz", ".bz2", ".zst"}) {
    if (fs::path file = path / fmt::format("data.mdb{}", ending); IsRegularFile(file)) return file;
  }
  return {};
}

std::shared_ptr<const Dataset> ReadLmdb(const SplitFiles& paths, Reading& reading) {
  if (paths.size() > 1) {
    throw InputError("'{}' and '{}' are databases of the same split; give the path of one",
                     paths[0].string(), paths[1].string());
  }
  RefuseLabelFlag(reading, "an LMDB database");
  const auto file = std::make_shared<const LmdbFile>(LmdbFileOf(paths.front()));
  const auto name_of = [file](uint64_t position) {
    return fmt::format("the record '{}' (at byte {}) of {}", Printable(file->KeyAt(position), 60),
                       position, file->name());
  };
  const auto load = [file](uint64_t position) { return ImageInDatum(DatumAt(*file, position)); };
  ImageSetBuilder images({name_of, load}, reading);
  ClassLabels classes(reading);
  std::vector<int32_t> labels;
  bool has_raw_colour = false;
  file->ForEachRecord([&](uint64_t position) {
    try {
      const CaffeDatum datum = DatumAt(*file, position);
      if (reading.needs_labels && !datum.has_label()) throw BadExample("has no label");
      const int32_t label = reading.needs_labels ? classes.OfNumber(datum.label()) : 0;
      images.Add(position, ImageInDatum(datum));
      labels.push_back(label);
      has_raw_colour = has_raw_colour || (!datum.encoded() && datum.channels() == 3);
    } catch (const BadExample& bad) {
      reading.OnBad(BadExampleError(name_of(position), bad));
    }
  });
  if (labels.empty()) {
    throw InputError("{} holds no good Datum; give a database that was made for Caffe",
                     file->name());
  }
  if (has_raw_colour) {
    reading.notes.push_back(fmt::format(
        "The channels of '{}' are used in their stored order, which it does not state: Caffe's "
        "convert_imageset writes BGR, while JPEG and PNG files are read as RGB",
        paths.front().string()));
  }
  if (!reading.settled) reading.schema.set_format("Caffe LMDB");
  return std::move(images).Finish(std::move(labels));
}

}  // namespace

std::optional<DataSource> FindLmdbData(const fs::path& path) {
  if (const fs::path file = LmdbFileOf(path); !file.empty()) {
    const auto read = [path](Reading& reading) { return ReadLmdb({path}, reading); };
    return DataSource{.train = SplitSource{path, read, {file}, {path}}};
  }
  if (!IsFolder(path)) return std::nullopt;
  const auto is_database = [](const fs::path& entry) {
    return IsFolder(entry) && !LmdbFileOf(entry).empty();
  };
  return SplitsOfParts(path, PartsIn(path, is_database), ReadLmdb);
}

}  // namespace gradwire
