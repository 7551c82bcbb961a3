#include "data/images/tf_example.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "common/base/text.h"
#include "data/data_limits.h"

namespace gradwire {
namespace {

// The likeliest first.
constexpr std::string_view kImageKeys[] = {"image/encoded", "image",     "image_raw", "img_raw",
                                           "img",           "image/raw", "pixels"};
constexpr std::string_view kLabelKeys[] = {
    "image/class/label", "label", "image/label", "labels", "class", "target", "y"};

// Numpy's tobytes() leaves no trace of the type, but few pixels read as floats of a sensible size.
bool ReadsAsFloats(const std::string& bytes) {
  if (bytes.size() % sizeof(float) != 0) return false;
  for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &bytes[at], sizeof value);
    if (value != 0 && !(std::abs(value) > 1e-6F && std::abs(value) < 256)) return false;
  }
  return bytes.find_first_not_of(bytes.front()) != std::string::npos;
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

int ExampleFeatures::SizeAt(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    const Feature* feature = Find(key);
    if (feature == nullptr || !feature->has_integers()) continue;
    return static_cast<int>(
        std::clamp<int64_t>(feature->integers().value(0), 0, kMaxExampleValues + 1));
  }
  return 0;
}

ImageShape ExampleFeatures::StatedShape() const {
  return {SizeAt({"image/height", "height", "rows"}), SizeAt({"image/width", "width", "cols"}),
          SizeAt({"image/channels", "channels", "image/depth", "depth"})};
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

StoredImage ExampleFeatures::ImageInBytes(const std::string& key, const std::string& bytes) const {
  const ImageShape shape = ShapeOf(bytes.size(), true);
  const bool fills_stated = StatesSize() && shape.size() == bytes.size();
  if (!fills_stated && (HasImageMagic(bytes) || key == kImageKeys[0])) return {.bytes = bytes};
  if (fills_stated) return {StoredImage::kPixels, shape, bytes};
  if (!bytes.empty() && ReadsAsFloats(bytes)) {
    return {StoredImage::kFloats, ShapeOf(bytes.size() / sizeof(float), true), bytes};
  }
  if (!StatesSize() && shape.height == 1) {
    throw BadExample(fmt::format(
        "has {} bytes in '{}', which are no JPEG, PNG or square image, and no keys 'height' and "
        "'width'",
        bytes.size(), Printable(key)));
  }
  return {StoredImage::kPixels, shape, bytes};
}

StoredImage ExampleFeatures::ImageAt(const std::string& key) const {
  const Feature* feature = Find(key);
  if (feature == nullptr) throw BadExample(fmt::format("has no '{}'", Printable(key)));
  if (feature->has_texts()) {
    if (ValueCount(*feature) > 1) {
      throw BadExample(fmt::format("has several images in '{}'", Printable(key)));
    }
    return ImageInBytes(key, feature->texts().value(0));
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
