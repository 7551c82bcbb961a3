#include "data/images/tf_example.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "common/base/text.h"
#include "data/core/data_limits.h"
#include "data/core/split_names.h"

namespace gradwire {
namespace {

// Each list of keys is tried in order.
constexpr std::string_view kImageKeys[] = {"image/encoded", "image",     "image_raw", "img_raw",
                                           "img",           "image/raw", "pixels"};
constexpr std::string_view kLabelKeys[] = {
    "image/class/label", "label", "image/label", "labels", "class", "target", "y"};
constexpr std::string_view kHeightKeys[] = {"image/height", "height", "rows"};
constexpr std::string_view kWidthKeys[] = {"image/width", "width", "cols"};
constexpr std::string_view kChannelKeys[] = {"image/channels", "channels", "image/depth", "depth"};

// Nothing unless `bytes` are a serialized tensor.
std::optional<StoredImage> ImageInTensor(const std::string& bytes) {
  TfTensor tensor;
  if (!bytes.starts_with('\x08') || !tensor.ParseFromString(bytes) || !tensor.has_content() ||
      tensor.shape().dimensions().empty())
    return std::nullopt;
  const auto type = std::ranges::find(ValueTypes(), tensor.type(), &ValueType::tensorflow_code);
  std::vector<int> sizes;
  for (const TfTensor::Shape::Dimension& dimension : tensor.shape().dimensions())
    sizes.push_back(
        static_cast<int>(std::clamp<int64_t>(dimension.size(), 0, kMaxExampleValues + 1)));
  if (type == ValueTypes().end() || sizes.size() > 3) {
    throw BadExample(
        fmt::format("has a tensor of {} dimensions and TensorFlow's type {}, which is not read",
                    sizes.size(), tensor.type()));
  }
  if (sizes.size() == 1) sizes.insert(sizes.begin(), {1, 1});
  sizes.resize(3, 1);
  return RawImage(*type, {sizes[0], sizes[1], sizes[2]}, tensor.content());
}

}  // namespace

int ValueCount(const TfExample::Feature& feature) {
  return feature.texts().value_size() + feature.floats().value_size() +
         feature.integers().value_size();
}

ExampleFeatures::ExampleFeatures(std::string_view record) {
  TfExample example;
  if (!example.ParseFromArray(record.data(), static_cast<int>(record.size())) ||
      example.features().entries().empty()) {
    throw BadExample("is no tf.train.Example");
  }
  for (TfExample::Entry& entry : *example.mutable_features()->mutable_entries()) {
    by_key_[entry.key()] = std::move(*entry.mutable_feature());
  }
}

const ExampleFeatures::Feature* ExampleFeatures::Find(std::string_view key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() || ValueCount(found->second) == 0 ? nullptr : &found->second;
}

std::string ExampleFeatures::KeysText() const {
  std::vector<std::string> keys;
  for (const auto& [key, feature] : by_key_) keys.push_back(fmt::format("'{}'", Printable(key)));
  return Listed(keys);
}

std::string ExampleFeatures::LikelyImageKey() const {
  const auto is_list = [](const Feature& feature) {
    return !feature.has_texts() && ValueCount(feature) > 1;
  };
  for (const std::string_view key : kImageKeys) {
    const Feature* feature = Find(key);
    if (feature != nullptr && (feature->has_texts() || is_list(*feature))) return std::string(key);
  }
  std::vector<std::string> candidates;
  for (const auto& [key, feature] : by_key_) {
    const std::string_view bytes =
        feature.texts().value_size() == 1 ? feature.texts().value(0) : std::string_view();
    const bool is_binary = HasImageMagic(bytes) || bytes.find('\0') != std::string_view::npos;
    // A list among other columns is part of a table.
    if (is_binary || (is_list(feature) && (by_key_.size() <= 2 || StatesSize()))) {
      candidates.push_back(key);
    }
  }
  const auto is_encoded = [&](const std::string& key) {
    return Find(key)->has_texts() && HasImageMagic(Find(key)->texts().value(0));
  };
  if (candidates.size() > 1 && std::ranges::any_of(candidates, is_encoded)) {
    throw InputError(
        "any of the keys {} may hold a record's image; write the one to learn from as 'image'",
        QuotedNames(candidates));
  }
  return candidates.size() == 1 ? candidates.front() : "";
}

std::string ExampleFeatures::LikelyLabelKey() const {
  for (const std::string_view key : kLabelKeys) {
    if (Find(key) != nullptr) return std::string(key);
  }
  if (by_key_.size() != 2) return "";
  const std::string& first = by_key_.begin()->first;
  return first == LikelyImageKey() ? by_key_.rbegin()->first : first;
}

int ExampleFeatures::SizeAt(std::span<const std::string_view> keys) const {
  for (const std::string_view key : keys) {
    const Feature* feature = Find(key);
    if (feature == nullptr || !feature->has_integers()) continue;
    return static_cast<int>(
        std::clamp<int64_t>(feature->integers().value(0), 0, kMaxExampleValues + 1));
  }
  return 0;
}

ImageShape ExampleFeatures::StatedShape() const {
  return {SizeAt(kHeightKeys), SizeAt(kWidthKeys), SizeAt(kChannelKeys)};
}

bool ExampleFeatures::StatesSize() const {
  const ImageShape stated = StatedShape();
  return stated.height > 0 && stated.width > 0;
}

ImageShape ExampleFeatures::ShapeOf(size_t values, bool may_be_square) const {
  if (StatesSize()) {
    ImageShape shape = StatedShape();
    if (shape.channels == 0) shape.channels = values / shape.height / shape.width == 3 ? 3 : 1;
    return shape;
  }
  for (const int channels : {1, 3}) {
    const int side =
        static_cast<int>(std::lround(std::sqrt(static_cast<double>(values) / channels)));
    const ImageShape square{side, side, channels};
    if (may_be_square && square.size() == values) return square;
  }
  return {1, 1, static_cast<int>(values)};
}

std::vector<std::string> ExampleFeatures::OtherKeys(const std::string& image_key,
                                                    const std::string& label_key) const {
  std::vector<std::string> others;
  for (const auto& [key, feature] : by_key_) {
    if (key != image_key && key != label_key &&
        std::ranges::count(kHeightKeys, key) + std::ranges::count(kWidthKeys, key) +
                std::ranges::count(kChannelKeys, key) ==
            0)
      others.push_back(key);
  }
  return others;
}

bool ExampleFeatures::HasRawBytes(const std::string& key) const {
  const Feature* feature = Find(key);
  return feature != nullptr && feature->has_texts() && !HasImageMagic(feature->texts().value(0)) &&
         !ImageInTensor(feature->texts().value(0));
}

bool ExampleFeatures::FillsImage(size_t values) const {
  const ImageShape shape = ShapeOf(values, true);
  return StatesSize() ? shape.size() == values : shape.height > 1;
}

// Guesses the value type of one record as version 1 did. Returns null for a JPEG or PNG.
const ValueType* ExampleFeatures::TypeInVersion1(const std::string& key,
                                                 const std::string& bytes) const {
  if (StatesSize() && FillsImage(bytes.size())) return ValueTypeNamed("uint8");
  if (HasImageMagic(bytes) || key == kImageKeys[0]) return nullptr;
  const ValueType* floats = ValueTypeNamed("float32");
  bool fits = bytes.size() % 4 == 0 && bytes.find_first_not_of(bytes[0]) != std::string::npos;
  for (size_t at = 0; fits && at < bytes.size(); at += 4) {
    const double size = std::abs(floats->read(&bytes[at]));
    fits = size == 0 || (size > double{1e-6F} && size < 256);
  }
  return fits ? floats : ValueTypeNamed("uint8");
}

StoredImage ExampleFeatures::ImageInBytes(const std::string& key, const std::string& bytes,
                                          ImageCoding coding) const {
  const ValueType* type = coding.as_version_1 ? TypeInVersion1(key, bytes) : coding.raw;
  if (type == nullptr) return ImageInTensor(bytes).value_or(StoredImage{.bytes = bytes});
  const size_t values = bytes.size() / type->bytes;
  if (!type->is_float && !StatesSize() && !FillsImage(values)) {
    throw BadExample(fmt::format(
        "has {} {} values in '{}', which are no square image, and no keys 'height' and 'width'",
        values, type->name, Printable(key)));
  }
  return RawImage(*type, ShapeOf(values, true), bytes);
}

StoredImage ExampleFeatures::ImageAt(const std::string& key, ImageCoding coding) const {
  const Feature* feature = Find(key);
  if (feature == nullptr) throw BadExample(fmt::format("has no '{}'", Printable(key)));
  if (feature->has_texts()) {
    if (ValueCount(*feature) > 1) {
      throw BadExample(fmt::format("has several images in '{}'", Printable(key)));
    }
    return ImageInBytes(key, feature->texts().value(0), coding);
  }
  const bool named_as_image = std::ranges::find(kImageKeys, key) != std::end(kImageKeys);
  StoredImage image{StoredImage::kFloats, ShapeOf(ValueCount(*feature), named_as_image)};
  const auto append = [&](float value) {
    image.bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  for (const float value : feature->floats().value()) append(value);
  if (feature->has_integers() && (named_as_image || StatesSize()))
    image.kind = StoredImage::kPixels;
  for (const int64_t value : feature->integers().value()) {
    if (image.kind == StoredImage::kFloats) {
      append(static_cast<float>(value));
    } else if (value >= 0 && value <= 255) {
      image.bytes += static_cast<char>(value);
    } else {
      throw BadExample(fmt::format("has the pixel {}, outside 0 to 255", value));
    }
  }
  return image;
}

}  // namespace gradwire
