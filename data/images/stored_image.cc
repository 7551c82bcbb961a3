#include "data/images/stored_image.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include <fmt/core.h>

#include "common/base/text.h"
#include "data/core/data_limits.h"

namespace gradwire {
namespace {

constexpr std::string_view kJpegMagic = "\xff\xd8\xff";
constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1a\n";

ImageHeader DecodeByMagic(std::string_view bytes, Decoding decoding, std::string* pixels) {
  if (bytes.starts_with(kJpegMagic)) return DecodeJpeg(bytes, decoding, pixels);
  if (bytes.starts_with(kPngMagic)) return DecodePng(bytes, decoding, pixels);
  throw BadExample(bytes.empty() ? "is empty" : "is neither a JPEG nor a PNG image");
}

void CheckFills(std::string_view bytes, ImageShape shape, size_t value_bytes) {
  if (std::min({shape.height, shape.width, shape.channels}) < 1 ||
      static_cast<double>(shape.height) * shape.width * shape.channels > kMaxExampleValues) {
    throw BadExample(fmt::format("is {}, outside the limit of 1 to {} values", ShapeText(shape),
                                 kMaxExampleValues));
  }
  if (bytes.size() != shape.size() * value_bytes) {
    throw BadExample(fmt::format("has {} for a shape of {}",
                                 Counted(std::ssize(bytes) / value_bytes, "value"),
                                 ShapeText(shape)));
  }
}

ImageShape UprightShape(ImageShape stored, int orientation) {
  return orientation < 5 ? stored : ImageShape{stored.width, stored.height, stored.channels};
}

// Turns and mirrors a decoded image as its EXIF orientation asks.
StoredImage Upright(StoredImage image, int orientation) {
  if (orientation == 1) return image;
  const ImageShape stored = image.shape;
  StoredImage upright{image.kind, UprightShape(stored, orientation),
                      std::string(image.bytes.size(), '\0')};
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const size_t pixel_bytes = stored.channels * image.value_bytes();
  char* next = upright.bytes.data();
  for (int y = 0; y < upright.shape.height; ++y) {
    for (int x = 0; x < upright.shape.width; ++x, next += pixel_bytes) {
      size_t row = orientation < 5 ? y : x;
      size_t column = orientation < 5 ? x : y;
      if (from_bottom) row = stored.height - 1 - row;
      if (from_right) column = stored.width - 1 - column;
      std::memcpy(next, &image.bytes[(row * stored.width + column) * pixel_bytes], pixel_bytes);
    }
  }
  return upright;
}

}  // namespace

bool HasImageMagic(std::string_view start) {
  return start.starts_with(kJpegMagic) || start.starts_with(kPngMagic);
}

ImageHeader CheckedHeader(const StoredImage& image, Decoding decoding) {
  if (image.kind == StoredImage::kEncoded) {
    ImageHeader header = DecodeByMagic(image.bytes, decoding, nullptr);
    header.shape = UprightShape(header.shape, header.orientation);
    return header;
  }
  const bool floats = image.kind == StoredImage::kFloats;
  CheckFills(image.bytes, image.shape, image.value_bytes());
  for (size_t at = 0; floats && at < image.bytes.size(); at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &image.bytes[at], sizeof value);
    if (!std::isfinite(value)) throw BadExample(fmt::format("has the value {}", value));
  }
  return {image.shape};
}

StoredImage Decoded(StoredImage image, Decoding decoding) {
  if (image.kind != StoredImage::kEncoded) return image;
  std::string pixels;
  const ImageHeader header = DecodeByMagic(image.bytes, decoding, &pixels);
  return Upright({header.wide ? StoredImage::kWidePixels : StoredImage::kPixels, header.shape,
                  std::move(pixels)},
                 header.orientation);
}

std::string Interleaved(std::string_view planes, ImageShape shape, size_t value_bytes) {
  CheckFills(planes, shape, value_bytes);
  std::string values(planes.size(), '\0');
  const char* from = planes.data();
  char* to = values.data();
  const size_t step = shape.channels * value_bytes;
  for (size_t first = 0; first < step; first += value_bytes) {
    for (size_t at = first; at < planes.size(); at += step) {
      for (size_t i = 0; i < value_bytes; ++i) to[at + i] = *from++;
    }
  }
  return values;
}

int ExifOrientation(std::string_view tiff) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;  // a tag, a type, a count and a value
  const bool big_endian = tiff.starts_with("MM");
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(tiff[at + (big_endian ? i : bytes - 1 - i)]);
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const size_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8)
      return static_cast<int>(value);
  }
  return 1;
}

void CheckPixelCount(uint64_t height, uint64_t width) {
  if (height * width > kMaxImagePixels) {
    throw BadExample(
        fmt::format("is {}x{}, over the limit of {} pixels", height, width, kMaxImagePixels));
  }
}

}  // namespace gradwire
