#include "data/images/stored_image.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include <fmt/core.h>

#include "common/base/text.h"
#include "data/core/data_limits.h"
#include "data/images/exif.h"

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

void CheckPixelCount(uint64_t height, uint64_t width) {
  if (height * width > kMaxImagePixels) {
    throw BadExample(
        fmt::format("is {}x{}, over the limit of {} pixels", height, width, kMaxImagePixels));
  }
}

}  // namespace gradwire
