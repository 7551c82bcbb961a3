// One example as a file holds it.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "common/tensors/batch.h"

namespace gradwire {

// What is wrong with one example, as in "is cut short". Whoever knows where it lies makes an Error
// of it.
class BadExample : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct StoredImage {
  enum Kind : uint8_t {
    kEncoded,  // a JPEG or a PNG
    kPixels,   // (H, W, C) bytes
    kFloats,   // (H, W, C) in this host's byte order
  };

  Kind kind = kEncoded;
  ImageShape shape;  // unknown while it is encoded
  std::string bytes;
};

// Enough for HasImageMagic().
inline constexpr size_t kImageMagicBytes = 8;

// Whether `start` begins as a JPEG or a PNG does.
bool HasImageMagic(std::string_view start);

// The shape that it has once decoded, from its header alone. Throws a BadExample, also for a size
// past the limits, bytes that do not fill the shape, or a float that is not finite.
ImageShape CheckedShape(const StoredImage& image);

// An encoded image becomes grey or RGB pixels of 8 bits, without any alpha channel. Throws a
// BadExample.
StoredImage Decoded(StoredImage image);

// From (C, H, W) values of `value_bytes` each to (H, W, C). Throws a BadExample unless they fill
// `shape`.
std::string Interleaved(std::string_view planes, ImageShape shape, size_t value_bytes);

// "32x32x3"
std::string ShapeText(ImageShape shape);

// The codecs. With a null `pixels`, only the header is read.
ImageShape DecodeJpeg(std::string_view bytes, std::string* pixels);
ImageShape DecodePng(std::string_view bytes, std::string* pixels);
// They call this before they allocate.
void CheckPixelCount(uint64_t height, uint64_t width);

}  // namespace gradwire
