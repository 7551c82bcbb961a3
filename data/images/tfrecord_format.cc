// TFRecord files of tf.train.Examples, which hold images or a table's rows.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "data/core/class_labels.h"
#include "data/core/data_source.h"
#include "data/core/split_names.h"
#include "data/core/unpacked_file.h"
#include "data/images/image_set.h"
#include "data/images/record_scan.h"
#include "data/images/tf_example.h"
#include "data/tables/table.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;

// An image's position holds its record's offset in the low bits, and its file's index in the rest.
constexpr int kRecordOffsetBits = 44;
constexpr uint64_t kRecordOffsetMask = (uint64_t{1} << kRecordOffsetBits) - 1;

std::string RecordFilesName(const SplitFiles& files) {
  const std::string first = fmt::format("data file '{}'", files.front().string());
  return files.size() == 1 ? first : fmt::format("{} and the {} after it", first, files.size() - 1);
}

Error NoGoodRecord(const SplitFiles& files) {
  return InputError("there is no good record in {}; give TFRecord files of tf.train.Examples",
                    RecordFilesName(files));
}

// Gives `take` the examples until it returns false. Bad records are left for the full reading to
// count.
void SampleExamples(const SplitFiles& files, Reading reading,
                    const std::function<bool(ExampleFeatures)>& take) {
  struct Enough {};
  const auto take_record = [&](const ScannedRecord& record) {
    if (!take(ExampleFeatures(record.bytes))) throw Enough();
  };
  try {
    for (const fs::path& file : files) {
      ScanRecords(file, take_record, [&](const Error& error) { reading.OnBad(error); });
    }
  } catch (const Enough&) {
    return;
  }
}

ExampleFeatures FirstExample(const SplitFiles& files, const Reading& reading) {
  std::optional<ExampleFeatures> first;
  SampleExamples(files, reading, [&](ExampleFeatures example) {
    first = std::move(example);
    return false;
  });
  if (!first) throw NoGoodRecord(files);
  return *std::move(first);
}

// Returns the only type in which `length` bytes make an image, or else a vector of floats, and the
// values of `sample` are plausible. Returns null if no type fits, or several do.
const ValueType* OnlyFittingType(const ExampleFeatures& first, size_t length,
                                 std::string_view sample) {
  std::vector<const ValueType*> images;
  std::vector<const ValueType*> vectors;
  for (const ValueType& type : ValueTypes()) {
    // Any bytes make sense as 8 or 16 bits, so the values say nothing for those.
    if (type.bytes < 4 || length % type.bytes != 0 || !ReadsAs(type, sample)) continue;
    // Pixels of a narrow range can look like floats too, but then also when shifted by a byte.
    if (type.is_float && ReadsAs(type, sample.substr(1))) return nullptr;
    if (first.FillsImage(length / type.bytes)) images.push_back(&type);
    if (type.is_float && !first.StatesSize()) vectors.push_back(&type);
  }
  if (!images.empty()) return images.size() == 1 ? images[0] : nullptr;
  if (first.FillsImage(length)) return vectors.empty() ? ValueTypeNamed("uint8") : nullptr;
  return vectors.size() == 1 ? vectors[0] : nullptr;
}

// Chooses one coding for all the records of a split, from a sample of them.
ImageCoding ChooseCoding(const SplitFiles& files, const ExampleFeatures& first,
                         const std::string& key, const Reading& reading) {
  constexpr size_t kSampleBytes = 1 << 20;
  if (reading.FollowsVersion1() && reading.value_type.empty()) return {.as_version_1 = true};
  const ValueType* given = ValueTypeNamed(reading.value_type);
  if (given != nullptr && !reading.settled && first.Find(key)->has_texts()) return {given};
  std::string sample;
  size_t length = 0;
  int64_t raw_lead = 0;  // by how many the raw images outnumber the others
  SampleExamples(files, reading, [&](const ExampleFeatures& example) {
    const bool raw = example.HasRawBytes(key);
    raw_lead += raw ? 1 : -1;
    if (!raw) return raw_lead > -8;
    const std::string& bytes = example.Find(key)->texts().value(0);
    if (length == 0) length = bytes.size();
    if (bytes.find_first_not_of('\0') != std::string::npos) sample += bytes;
    return sample.size() < kSampleBytes;
  });
  if (raw_lead <= 0) return {};
  if (given != nullptr) return {given};
  if (first.StatesSize() && first.FillsImage(length)) return {ValueTypeNamed("uint8")};
  if (const ValueType* type = OnlyFittingType(first, length, sample)) return {type};
  const ValueType* trained = ValueTypeNamed(reading.schema.value_type());
  if (trained != nullptr && length % trained->bytes == 0) return {trained};
  std::vector<std::string> names;
  for (const ValueType& type : ValueTypes()) names.emplace_back(type.name);
  throw InputError(
      "'{}' in {} has {} bytes that are no JPEG or PNG, and whose value type cannot be told; give "
      "--value_type {}",
      Printable(key), RecordFilesName(files), length, Listed(names, "or"));
}

// Returns "" if the reading needs no labels.
std::string ChooseLabelKey(const SplitFiles& files, const ExampleFeatures& first,
                           const Reading& reading) {
  if (!reading.needs_labels) return "";
  const std::string& settled = reading.schema.label();
  if (reading.settled && first.Find(settled) != nullptr) return settled;
  // If the training data was TFRecord too, its key is required: another may hold other classes.
  const bool follows_records = reading.settled && reading.schema.format() == "TFRecord";
  std::string key = follows_records         ? settled
                    : reading.label.empty() ? first.LikelyLabelKey()
                                            : reading.label;
  if (first.Find(key) != nullptr) return key;
  throw NoLabels(InputError(
      "{} has no label{}; give --label one of its keys, which are {}", RecordFilesName(files),
      key.empty() ? "" : fmt::format(" '{}'", Printable(key)), first.KeysText()));
}

int32_t LabelAt(const ExampleFeatures& example, const std::string& key, bool is_text,
                ClassLabels& classes) {
  const ExampleFeatures::Feature* label = example.Find(key);
  if (label == nullptr || ValueCount(*label) != 1 || label->has_texts() != is_text) {
    throw BadExample(
        fmt::format("does not have one {} in '{}'", is_text ? "name" : "number", Printable(key)));
  }
  if (is_text) return classes.OfName(label->texts().value(0));
  if (label->has_integers()) return classes.OfNumber(label->integers().value(0));
  const float number = label->floats().value(0);
  if (!(std::abs(number) < 1e9F) || number != std::floor(number)) {
    throw BadExample(fmt::format("has the label {}, which is no whole number", number));
  }
  return classes.OfNumber(static_cast<int64_t>(number));
}

ImageOrigin RecordsOrigin(const SplitFiles& files, const std::string& image_key,
                          ImageCoding coding) {
  ImageOrigin origin{.name = [files](uint64_t position) {
    return fmt::format("the record at byte {} of data file '{}'", position & kRecordOffsetMask,
                       files[position >> kRecordOffsetBits].string());
  }};
  const auto is_packed = [](const fs::path& file) { return UnpackedFile(file).is_packed(); };
  if (std::ranges::any_of(files, is_packed)) return origin;
  origin.load = [files, image_key, coding](uint64_t position) {
    return ExampleFeatures(
               RecordAt(files[position >> kRecordOffsetBits], position & kRecordOffsetMask))
        .ImageAt(image_key, coding);
  };
  return origin;
}

std::shared_ptr<const Dataset> ReadImageRecords(const SplitFiles& files,
                                                const ExampleFeatures& first, Reading& reading) {
  const std::string image_key = first.LikelyImageKey();
  const std::string label_key = ChooseLabelKey(files, first, reading);
  const bool text_labels = !label_key.empty() && first.Find(label_key)->has_texts();
  const ImageCoding coding = ChooseCoding(files, first, image_key, reading);
  ImageSetBuilder images(RecordsOrigin(files, image_key, coding), reading);
  ClassLabels classes(reading);
  std::vector<int32_t> labels;
  std::string taken_as;
  for (uint64_t i = 0; i < files.size(); ++i) {
    const auto take = [&](const ScannedRecord& record) {
      const ExampleFeatures example(record.bytes);
      const int32_t label =
          label_key.empty() ? 0 : LabelAt(example, label_key, text_labels, classes);
      StoredImage image = example.ImageAt(image_key, coding);
      if (labels.empty() && image.kind != StoredImage::kEncoded) {
        taken_as = fmt::format(", taken as {} {},", ShapeText(image.shape),
                               coding.raw != nullptr ? coding.raw->name : "values");
      }
      images.Add(i << kRecordOffsetBits | record.offset, std::move(image));
      labels.push_back(label);
    };
    ScanRecords(files[i], take, [&](const Error& error) { reading.OnBad(error); });
  }
  if (labels.empty()) throw NoGoodRecord(files);
  if (!reading.settled && !label_key.empty()) {
    reading.schema.set_label(label_key);
    reading.notes.push_back(fmt::format("The examples are in '{}'{} and the labels in '{}'",
                                        Printable(image_key), taken_as, Printable(label_key)));
    NoteUnusedIn(files[0], first.OtherKeys(image_key, label_key), ", of its keys", reading);
    if (coding.raw != nullptr) reading.schema.set_value_type(std::string(coding.raw->name));
  }
  classes.Finish(labels, /*may_start_at_1=*/label_key == "image/class/label");
  return std::move(images).Finish(std::move(labels));
}

Cell CellOf(const ExampleFeatures::Feature* feature, int index) {
  if (feature == nullptr || index >= ValueCount(*feature)) return {};
  if (feature->has_texts()) return std::string_view(feature->texts().value(index));
  return feature->has_floats() ? double{feature->floats().value(index)}
                               : static_cast<double>(feature->integers().value(index));
}

// A record may lack any key, so a first pass finds the columns. A list gets a column per element.
std::shared_ptr<const Dataset> ReadTableRecords(const SplitFiles& files, Reading& reading) {
  const std::string name = RecordFilesName(files);
  std::map<std::string, int> widths;
  uint64_t rows = 0;
  uint64_t width = 0;
  const auto measure = [&](const ScannedRecord& record) {
    const ExampleFeatures example(record.bytes);
    for (const auto& [key, feature] : example.by_key()) {
      const int more = std::max({ValueCount(feature), widths[key], 1}) - widths[key];
      widths[key] += more;
      width += more;
    }
    DataTable::CheckSize(name, ++rows, width);
  };
  for (const fs::path& file : files) {
    ScanRecords(file, measure, [&](const Error& error) { reading.OnBad(error); });
  }
  std::vector<std::string> columns;
  for (const auto& [key, count] : widths) {
    for (int i = 0; i < count; ++i)
      columns.push_back(count == 1 ? key : fmt::format("{}[{}]", key, i));
  }
  DataTable table({.name = name, .unit = "record"}, std::move(columns));
  for (const fs::path& file : files) {
    const auto before = static_cast<int64_t>(table.rows());
    const auto add = [&](const ScannedRecord& record) {
      const ExampleFeatures example(record.bytes);
      std::vector<Cell> cells;
      for (const auto& [key, count] : widths) {
        for (int i = 0; i < count; ++i) cells.push_back(CellOf(example.Find(key), i));
      }
      table.AddRow(cells, before + record.number);
    };
    ScanRecords(file, add, [](const Error& /*counted above*/) {});
  }
  return EncodeTable(table, reading);
}

std::shared_ptr<const Dataset> ReadRecordFiles(const SplitFiles& files, Reading& reading) {
  const ExampleFeatures first = FirstExample(files, reading);
  if (!reading.settled) reading.schema.set_format("TFRecord");
  if (reading.schema.has_table() || first.LikelyImageKey().empty()) {
    return ReadTableRecords(files, reading);
  }
  return ReadImageRecords(files, first, reading);
}

// A file named as a TFRecord counts whatever it holds, so that a damaged start is reported.
bool IsRecordFile(const fs::path& path) {
  const std::string name = LowerCaseName(path);
  if (!IsRegularFile(path) || name.find("tfevents") != std::string::npos) return false;
  if (name.ends_with(".tfrecord") || name.ends_with(".tfrecords") ||
      (name.find("-of-") != std::string::npos && name.find(".tfrecord-") != std::string::npos)) {
    return true;
  }
  return StartsLikeRecords(path);
}

}  // namespace

std::optional<DataSource> FindTfRecordData(const fs::path& path) {
  if (IsFolder(path)) return SplitsOfParts(path, PartsIn(path, IsRecordFile), ReadRecordFiles);
  if (!IsRecordFile(path)) return std::nullopt;
  SplitFiles files = {path};
  if (const std::optional<ShardName> shard = ShardName::Of(path)) {
    files = VisibleEntries(path.parent_path());
    std::erase_if(files, [&](const fs::path& file) {
      const std::optional<ShardName> other = ShardName::Of(file);
      return !other || other->pattern != shard->pattern;
    });
    if (files.empty()) files = {path};  // it is hidden
  }
  const auto read = [files](Reading& reading) {
    RequireAllShards(files, reading);
    return ReadRecordFiles(files, reading);
  };
  return DataSource{.train = SplitSource{path, read, files}};
}

}  // namespace gradwire
