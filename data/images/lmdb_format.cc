#include "data/images/lmdb_format.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "data/core/class_labels.h"
#include "data/core/data_source.h"
#include "data/core/split_names.h"
#include "data/images/image_set.h"
#include "data/images/lmdb_file.h"
#include "data/images/records.pb.h"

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

// A Datum of just three floats is a vector, not a colour pixel.
bool HasRawColour(const CaffeDatum& datum) {
  return !datum.encoded() && datum.channels() == 3 &&
         (datum.height() > 1 || datum.width() > 1 || !datum.data().empty());
}

StoredImage ImageInDatum(const CaffeDatum& datum, bool is_bgr) {
  if (datum.encoded()) return {.bytes = datum.data()};
  const bool floats = datum.data().empty();
  StoredImage image{floats ? StoredImage::kFloats : StoredImage::kPixels,
                    {datum.height(), datum.width(), datum.channels()}};
  std::string planes = floats
                           ? std::string(reinterpret_cast<const char*>(datum.float_data().data()),
                                         datum.float_data_size() * sizeof(float))
                           : datum.data();
  if (is_bgr && HasRawColour(datum)) {
    const auto third = std::ssize(planes) / 3;
    std::swap_ranges(planes.begin(), planes.begin() + third, planes.end() - third);
  }
  image.bytes = Interleaved(planes, image.shape, image.value_bytes());
  return image;
}

// A database does not state its channel order. "rgb" leaves the channels as they are stored.
std::string ChannelOrderFor(const Reading& reading) {
  if (HasUnknownChannelOrder(reading.schema)) return "rgb";
  if (!reading.channel_order.empty()) return reading.channel_order;
  if (reading.schema.has_channel_order()) return reading.schema.channel_order();
  return reading.FollowsVersion1() ? "rgb" : "bgr";
}

// Returns the data.mdb at or in `path`, or an empty path if there is none.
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
  const std::string order = ChannelOrderFor(reading);
  const bool is_bgr = order == "bgr";
  const auto load = [file, is_bgr](uint64_t position) {
    return ImageInDatum(DatumAt(*file, position), is_bgr);
  };
  ImageSetBuilder images({name_of, load}, reading);
  ClassLabels classes(reading);
  std::vector<int32_t> labels;
  bool has_raw_colour = false;
  file->ForEachRecord([&](uint64_t position) {
    try {
      const CaffeDatum datum = DatumAt(*file, position);
      if (reading.needs_labels && !datum.has_label()) throw BadExample("has no label");
      const int32_t label = reading.needs_labels ? classes.OfNumber(datum.label()) : 0;
      images.Add(position, ImageInDatum(datum, is_bgr));
      labels.push_back(label);
      has_raw_colour = has_raw_colour || HasRawColour(datum);
    } catch (const BadExample& bad) {
      reading.OnBad(BadExampleError(name_of(position), bad));
    }
  });
  if (labels.empty()) {
    throw InputError("{} holds no good Datum; give a database that was made for Caffe",
                     file->name());
  }
  if (has_raw_colour && is_bgr && reading.channel_order.empty()) {
    reading.notes.push_back(
        fmt::format("The colours of '{}' are taken as BGR, as Caffe writes them, and turned to "
                    "RGB; if they are RGB already, pass --channel_order rgb",
                    paths.front().string()));
  }
  if (!reading.settled) {
    reading.schema.set_format("Caffe LMDB");
    reading.schema.set_channel_order(order);
  }
  return std::move(images).Finish(std::move(labels));
}

}  // namespace

bool HasUnknownChannelOrder(const DataSchema& schema) {
  return schema.format().ends_with("Caffe LMDB") && schema.channels() == 3 &&
         !schema.has_channel_order();
}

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

bool IsLmdbOfImageFiles(const fs::path& path) try {
  const std::optional<DataSource> source = FindLmdbData(path);
  if (!source || !source->train) return false;
  const LmdbFile file(LmdbFileOf(source->train->files.front()));
  std::optional<uint64_t> first;
  file.ForEachRecord([&](uint64_t position) { first = first.value_or(position); });
  return first && DatumAt(file, *first).encoded();
} catch (const Error&) {
  return false;
} catch (const BadExample&) {
  return false;
}

}  // namespace gradwire
