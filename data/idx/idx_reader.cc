#include "data/idx/idx_reader.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <new>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/base/error.h"
#include "data/core/data_limits.h"
#include "data/core/memory_dataset.h"
#include "data/core/unpacked_file.h"

namespace gradwire {
namespace {

constexpr size_t kNumbersPerPiece = 1 << 16;

template <typename Number>
double FromBigEndian(const std::byte* bytes) {
  static_assert(std::endian::native == std::endian::little);
  std::array<std::byte, sizeof(Number)> reversed;
  std::reverse_copy(bytes, bytes + sizeof(Number), reversed.begin());
  return std::bit_cast<Number>(reversed);
}

struct IdxType {
  char code;
  size_t bytes;
  double (*decode)(const std::byte* bytes);
};

constexpr char kIdxUnsignedByte = 0x08;
constexpr char kIdxSignedByte = 0x09;
constexpr IdxType kIdxTypes[] = {{kIdxUnsignedByte, 1, FromBigEndian<uint8_t>},
                                 {kIdxSignedByte, 1, FromBigEndian<int8_t>},
                                 {0x0b, 2, FromBigEndian<int16_t>},
                                 {0x0c, 4, FromBigEndian<int32_t>},
                                 {0x0d, 4, FromBigEndian<float>},
                                 {0x0e, 8, FromBigEndian<double>}};

// Null if `magic` is not IDX's.
const IdxType* IdxTypeOf(std::string_view magic) {
  if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0 || magic[3] == 0) return nullptr;
  const IdxType* type = std::ranges::find(kIdxTypes, magic[2], &IdxType::code);
  return type == std::end(kIdxTypes) ? nullptr : type;
}

std::string_view WhyNotIdx(std::string_view magic) {
  if (magic.empty()) return "is empty";
  const size_t first = magic.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (first != std::string_view::npos && magic[first] == '<') return "is a web page, not IDX data";
  if (magic.size() < 4 && magic[0] == 0) return "is cut short";
  return "is not in IDX format";
}

// An IDX file whose header has been read and is within the limits.
class IdxFile {
 public:
  explicit IdxFile(const std::filesystem::path& path) : file_(path) {
    const std::string magic = file_.ReadUpTo(4);
    type_ = IdxTypeOf(magic);
    if (type_ == nullptr) throw file_.Damaged(WhyNotIdx(magic));
    const int dimensions = static_cast<unsigned char>(magic[3]);
    if (dimensions > 4) {
      throw InputError("{} has {} dimensions; give N x F, N x H x W or N x H x W x C data", name(),
                       dimensions);
    }
    for (int i = 0; i < dimensions; ++i) {
      std::array<std::byte, 4> size{};
      ReadBytes(size);
      sizes_.push_back(static_cast<uint64_t>(FromBigEndian<uint32_t>(size.data())));
    }
    CheckSizes();
  }

  const std::string& name() const { return file_.name(); }
  const IdxType& type() const { return *type_; }
  const std::vector<uint64_t>& sizes() const { return sizes_; }
  uint64_t examples() const { return sizes_[0]; }
  std::string SizesText() const { return fmt::format("{}", fmt::join(sizes_, " x ")); }

  void ReadBytes(std::span<std::byte> bytes) {
    if (file_.Read(bytes) < bytes.size()) throw file_.Damaged("is cut short");
  }

  // Hands the next `count` elements to `take`, one by one, as doubles.
  template <typename Take>
  void ReadNumbers(size_t count, Take take) {
    std::vector<std::byte> piece;
    for (size_t done = 0; done < count; done += kNumbersPerPiece) {
      piece.resize(std::min(count - done, kNumbersPerPiece) * type_->bytes);
      ReadBytes(piece);
      for (size_t at = 0; at < piece.size(); at += type_->bytes) take(type_->decode(&piece[at]));
    }
  }

  void ExpectEnd() {
    if (!file_.ReadUpTo(1).empty()) {
      throw file_.Damaged(
          fmt::format("has extra bytes after the {} values in its header", SizesText()));
    }
  }

 private:
  void CheckSizes() const {
    if (std::ranges::count(sizes_, 0) > 0) {
      throw InputError("{} holds no examples (its size is {}); give a file with at least one",
                       name(), SizesText());
    }
    // Doubles cannot overflow here, and are exact as far as the limits go.
    double values = 1;
    for (const uint64_t size : sizes_) values *= static_cast<double>(size);
    const auto too_large = [&](uint64_t limit, std::string_view unit) {
      return InputError(
          "{} declares {} values, over the limit of {} {}; use a smaller set, or replace the file "
          "if it is damaged",
          name(), SizesText(), limit, unit);
    };
    if (values / static_cast<double>(examples()) > kMaxExampleValues) {
      throw too_large(kMaxExampleValues, "values in an example");
    }
    const size_t widest = type_->bytes == 1 ? 1 : std::max(type_->bytes, sizeof(float));
    if (values * static_cast<double>(widest) > kMaxSplitGibibytes * 0x1p30) {
      throw too_large(kMaxSplitGibibytes, "GiB");
    }
    if (examples() > kMaxExamples) throw too_large(kMaxExamples, "examples");
    const uint64_t bytes = 4 + 4 * sizes_.size() + static_cast<uint64_t>(values) * type_->bytes;
    if (bytes > file_.size_bound()) {
      throw file_.Damaged(fmt::format("is cut short of the {} values in its header", SizesText()));
    }
  }

  UnpackedFile file_;
  const IdxType* type_ = nullptr;
  std::vector<uint64_t> sizes_;
};

ImageShape IdxExampleShape(const IdxFile& file) {
  const std::vector<int> sizes(file.sizes().begin() + 1, file.sizes().end());
  if (sizes.empty()) {
    throw InputError("{} holds a plain list, as a labels file does; give an images file instead",
                     file.name());
  }
  if (sizes.size() == 1) return {.channels = sizes[0]};
  return {sizes[0], sizes[1], sizes.size() == 3 ? sizes[2] : 1};
}

std::vector<int32_t> ReadIdxLabels(IdxFile& file) {
  const bool like_qmnist =
      file.sizes() == std::vector<uint64_t>{file.examples(), 8} && file.type().code == 0x0c;
  const auto no_classes = [&] {
    return InputError("{} holds {} values; a labels file has one class number for each example",
                      file.name(), file.SizesText());
  };
  const auto is_one = [](uint64_t size) { return size == 1; };
  if (!like_qmnist && !std::ranges::all_of(std::span(file.sizes()).subspan(1), is_one))
    throw no_classes();
  const size_t columns = like_qmnist ? 8 : 1;
  std::vector<int32_t> labels;
  size_t position = 0;
  double largest = 0;
  file.ReadNumbers(file.examples() * columns, [&](double label) {
    largest = std::max(largest, label);
    if (position++ % columns != 0) return;
    if (!(label >= 0 && label < kMaxClasses && label == std::floor(label))) {
      throw InputError("{} has the label {} at index {}; labels must be whole numbers from 0 to {}",
                       file.name(), label, labels.size(), kMaxClasses - 1);
    }
    labels.push_back(static_cast<int32_t>(label));
  });
  if (like_qmnist && largest == 1) throw no_classes();  // one-hot labels of eight classes
  file.ExpectEnd();
  return labels;
}

std::shared_ptr<const Dataset> ReadIdxExamples(IdxFile& file, ImageShape shape,
                                               std::vector<int32_t> labels) {
  const auto read_pixels = [&](auto pixels) { file.ReadBytes(std::as_writable_bytes(pixels)); };
  if (file.type().code == kIdxUnsignedByte) {
    return LoadIntoMemory<uint8_t>(shape, std::move(labels), read_pixels);
  }
  if (file.type().code == kIdxSignedByte) {
    return LoadIntoMemory<int8_t>(shape, std::move(labels), read_pixels);
  }
  size_t position = 0;
  return LoadIntoMemory<float>(shape, std::move(labels), [&](std::span<float> values) {
    float* next = values.data();
    file.ReadNumbers(values.size(), [&](double value) {
      if (!(std::abs(value) <= std::numeric_limits<float>::max())) {
        throw InputError(
            "{} has the value {} in the example at index {}; values must be finite 32-bit floats",
            file.name(), value, position / shape.size());
      }
      *next++ = static_cast<float>(value);
      ++position;
    });
  });
}

}  // namespace

std::shared_ptr<const Dataset> ReadIdx(const std::filesystem::path& images,
                                       const std::filesystem::path& labels) {
  IdxFile images_file(images);
  const ImageShape shape = IdxExampleShape(images_file);
  IdxFile labels_file(labels);
  if (labels_file.examples() != images_file.examples()) {
    throw InputError("{} has {} examples but {} has {} labels; give files of the same set",
                     images_file.name(), images_file.examples(), labels_file.name(),
                     labels_file.examples());
  }
  try {
    auto dataset = ReadIdxExamples(images_file, shape, ReadIdxLabels(labels_file));
    images_file.ExpectEnd();
    return dataset;
  } catch (const std::bad_alloc&) {
    throw TooLargeForMemory(images_file.name());
  }
}

std::shared_ptr<const Dataset> ReadIdxWithoutLabels(const std::filesystem::path& images) {
  IdxFile file(images);
  const ImageShape shape = IdxExampleShape(file);
  auto dataset = ReadIdxExamples(file, shape, std::vector<int32_t>(file.examples()));
  file.ExpectEnd();
  return dataset;
}

bool StartsLikeIdx(const std::filesystem::path& path) {
  return IdxTypeOf(UnpackedFile(path).ReadUpTo(4)) != nullptr;
}

}  // namespace gradwire
