// CIFAR's binary version: records of a label byte (CIFAR-100: a coarse and a fine one) and then
// (3, 32, 32) pixels. There is no header.
#include <algorithm>
#include <cstdlib>
#include <new>
#include <sstream>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "common/files/whole_file.h"
#include "data/core/class_labels.h"
#include "data/core/data_limits.h"
#include "data/core/data_source.h"
#include "data/core/memory_dataset.h"
#include "data/core/split_names.h"
#include "data/core/unpacked_file.h"
#include "data/images/stored_image.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;

constexpr ImageShape kCifarShape{32, 32, 3};
constexpr size_t kCifarPixels = 3072;
constexpr uint64_t kMaxCifarBytes = uint64_t{kMaxSplitGibibytes} << 30;

struct CifarKind {
  const char* name;
  size_t label_bytes;
  uint8_t classes[2];

  size_t record_bytes() const { return label_bytes + kCifarPixels; }
  bool HasValidLabels(std::string_view record) const {
    return static_cast<uint8_t>(record[0]) < classes[0] &&
           static_cast<uint8_t>(record[label_bytes - 1]) < classes[label_bytes - 1];
  }
};

constexpr CifarKind kCifarKinds[] = {{"CIFAR-10", 1, {10}}, {"CIFAR-100", 2, {20, 100}}};

// Returns the size after decompression, but stops counting once that is over the limit.
uint64_t UnpackedLength(const fs::path& path) {
  UnpackedFile file(path);
  if (!file.is_packed()) return file.size_bound();
  uint64_t length = 0;
  std::vector<std::byte> piece(1 << 16);
  for (size_t got = 1; got > 0 && length <= kMaxCifarBytes; length += got) got = file.Read(piece);
  return length;
}

// A CIFAR file consists of whole records with valid labels. If it is named ".bin", one of the two
// is enough, so that the reader can say what is damaged.
const CifarKind* CifarKindOf(const fs::path& path) {
  if (!IsRegularFile(path)) return nullptr;
  const std::string start = UnpackedFile(path).ReadUpTo(32 * kCifarKinds[1].record_bytes());
  const bool named = LowerCaseName(path).find(".bin") != std::string::npos;
  const CifarKind* damaged = nullptr;
  for (const CifarKind& kind : kCifarKinds) {
    const size_t records = start.size() / kind.record_bytes();
    size_t valid = 0;
    for (size_t i = 0; i < records; ++i) {
      valid += kind.HasValidLabels(std::string_view(start).substr(i * kind.record_bytes())) ? 1 : 0;
    }
    if (records == 0 || 2 * valid < records || (valid < records && !named)) continue;
    if (UnpackedLength(path) % kind.record_bytes() == 0) return &kind;
    if (named && valid == records && damaged == nullptr) damaged = &kind;
  }
  return damaged;
}

void RefusePickle(const fs::path& path) {
  if (!IsRegularFile(path)) return;
  const std::string start = UnpackedFile(path).ReadUpTo(3);
  if (start.size() == 3 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 &&
      (start[2] == '}' || start[2] == '\x95')) {
    throw InputError(
        "'{}' is a Python pickle, as in CIFAR's Python version; give the binary version "
        "(cifar-10-binary.tar.gz or cifar-100-binary.tar.gz), or --data cifar10 to download it",
        path.string());
  }
}

std::vector<std::string> CifarClassNames(const fs::path& file) {
  std::vector<std::string> names;
  if (!IsRegularFile(file)) return names;
  std::istringstream lines(ReadTextFile(file, "list of classes", 1 << 16));
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty()) names.push_back(line);
  }
  return names;
}

// Reads the labels in one pass and the pixels in a second, so that the pixels are held only once.
class CifarReader {
 public:
  CifarReader(const SplitFiles& files, Reading& reading)
      : files_(files), reading_(reading), classes_(reading), kind_(CifarKindOf(files.front())) {
    for (const fs::path& file : files) {
      if (kind_ == nullptr || CifarKindOf(file) != kind_) {
        throw InputError("data file '{}' is not {} binary data; download or copy it again",
                         file.string(), kind_ != nullptr ? kind_->name : "CIFAR");
      }
    }
  }

  std::shared_ptr<const Dataset> Read() {
    const std::string label = ChooseLabel();
    uint64_t bytes = 0;
    for (const fs::path& file : files_) {
      bytes += UnpackedLength(file);
      if (bytes > kMaxCifarBytes) {
        throw InputError(
            "data file '{}' takes its split over the limit of {} GiB; use a smaller set",
            file.string(), kMaxSplitGibibytes);
      }
      ReadLabels(file, label == "fine" ? 1 : 0);
    }
    if (labels_.empty()) {
      throw InputError("data file '{}' has no good record; download or copy it again",
                       files_.front().string());
    }
    if (!reading_.settled) Describe(label);
    try {
      return LoadIntoMemory<uint8_t>(kCifarShape, labels_,
                                     [this](std::span<uint8_t> pixels) { ReadPixels(pixels); });
    } catch (const std::bad_alloc&) {
      throw TooLargeForMemory(fmt::format("'{}'", files_.front().string()));
    }
  }

 private:
  std::string ChooseLabel() const {
    if (kind_->label_bytes == 1) {
      RefuseLabelFlag(reading_, kind_->name);
      return "";
    }
    const std::string& label = reading_.settled ? reading_.schema.label() : reading_.label;
    if (!reading_.settled && !label.empty() && label != "fine" && label != "coarse") {
      throw InputError("CIFAR-100 has no --label '{}'; give fine or coarse", Printable(label));
    }
    return label == "coarse" ? "coarse" : "fine";
  }

  void ReadLabels(const fs::path& path, size_t label_at) {
    UnpackedFile file(path);
    std::vector<bool>& good = good_.emplace_back();
    for (std::string record; !(record = file.ReadUpTo(kind_->record_bytes())).empty();) {
      good.push_back(false);
      try {
        if (record.size() < kind_->record_bytes()) throw BadExample("is cut short");
        if (!kind_->HasValidLabels(record)) {
          throw BadExample(fmt::format("has a label that {} does not have", kind_->name));
        }
        labels_.push_back(reading_.needs_labels ? classes_.OfNumber(record[label_at]) : 0);
        good.back() = true;
      } catch (const BadExample& bad) {
        reading_.OnBad(BadRecordError(good.size(), (good.size() - 1) * kind_->record_bytes(),
                                      file.name(), bad));
      }
    }
  }

  void ReadPixels(std::span<uint8_t> pixels) {
    while (!pixels.empty()) {
      if (!open_ || next_record_ == good_[next_file_ - 1].size()) {
        open_.emplace(files_[next_file_++]);
        next_record_ = 0;
      }
      const std::string record = open_->ReadUpTo(kind_->record_bytes());
      if (!good_[next_file_ - 1][next_record_++]) continue;
      if (record.size() < kind_->record_bytes()) throw open_->Damaged("shrank while it was read");
      std::ranges::copy(Interleaved(record.substr(kind_->label_bytes), kCifarShape, 1),
                        pixels.begin());
      pixels = pixels.subspan(kCifarPixels);
    }
  }

  void Describe(const std::string& label) {
    reading_.schema.set_format(fmt::format("{} binary", kind_->name));
    if (!label.empty()) reading_.schema.set_label(label);
    const std::vector<std::string> names =
        CifarClassNames(files_.front().parent_path() /
                        (label.empty() ? "batches.meta.txt" : label + "_label_names.txt"));
    if (std::ranges::max(labels_) < std::ssize(names)) {
      reading_.schema.mutable_class_names()->Assign(names.begin(), names.end());
    }
    reading_.Settle(kCifarShape);
  }

  const SplitFiles& files_;
  Reading& reading_;
  ClassLabels classes_;
  const CifarKind* kind_;
  std::vector<int32_t> labels_;
  std::vector<std::vector<bool>> good_;  // by file and record
  std::optional<UnpackedFile> open_;
  size_t next_file_ = 0;
  size_t next_record_ = 0;
};

std::shared_ptr<const Dataset> ReadCifar(const SplitFiles& files, Reading& reading) {
  // CIFAR-10's batches are numbered from 1, and `files` are in order.
  const std::string last = files.back().filename();
  const int number =
      last.starts_with("data_batch_") ? static_cast<int>(std::strtol(&last[11], nullptr, 10)) : 0;
  if (files.size() > 1 && number > std::ssize(files) && !reading.FollowsVersion1()) {
    reading.OnBad(InputError("a batch before data file '{}' is missing; download or copy it again",
                             files.back().string()));
  }
  return CifarReader(files, reading).Read();
}

// A file named as a batch counts whatever it holds, so that a broken one is reported.
bool IsCifarPart(const fs::path& path) {
  const std::string name = LowerCaseName(path);
  if (name.find(".bin") == std::string::npos) return false;
  return name.starts_with("data_batch_") || name.starts_with("test_batch") ||
         CifarKindOf(path) != nullptr;
}

}  // namespace

std::optional<DataSource> FindCifarData(const fs::path& path) {
  if (!IsFolder(path)) {
    if (CifarKindOf(path) == nullptr) {
      RefusePickle(path);
      return std::nullopt;
    }
    const auto read = [path](Reading& reading) { return ReadCifar({path}, reading); };
    return DataSource{.train = SplitSource{path, read, {path}}};
  }
  for (const fs::path& folder : {path, path / "cifar-10-batches-bin", path / "cifar-100-binary"}) {
    if (!IsFolder(folder)) continue;
    SplitFiles parts = PartsIn(folder, IsCifarPart);
    // "a.bin.gz" is skipped if "a.bin" is there too.
    const auto is_copy = [](const fs::path& part) {
      return part.stem().extension() == ".bin" && IsRegularFile(part.parent_path() / part.stem());
    };
    std::erase_if(parts, is_copy);
    std::optional<DataSource> source = SplitsOfParts(folder, parts, ReadCifar);
    if (!source) continue;
    for (const char* names : {"batches.meta.txt", "fine_label_names.txt", "coarse_label_names.txt"})
      (source->train ? source->train : source->test)->parts.push_back(folder / names);
    return source;
  }
  for (const char* name :
       {"data_batch_1", "train", "cifar-10-batches-py/data_batch_1", "cifar-100-python/train"}) {
    RefusePickle(path / name);
  }
  return std::nullopt;
}

}  // namespace gradwire
