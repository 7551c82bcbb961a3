// One example as a file holds it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "data/core/reading.h"

namespace gradwire {

struct StoredImage {
  enum Kind : uint8_t {
    kEncoded,     // a JPEG or a PNG
    kPixels,      // (H, W, C) bytes
    kFloats,      // (H, W, C) in this host's byte order
    kWidePixels,  // (H, W, C) of 16 bits, in this host's byte order
  };

  Kind kind = kEncoded;
  ImageShape shape;  // unknown while it is encoded
  std::string bytes;

  size_t value_bytes() const { return kind == kFloats ? 4 : kind == kWidePixels ? 2 : 1; }
};

enum class Decoding : uint8_t {
  kAsShown,   // as a viewer shows it: upright, over a white ground, and with all its bits
  kVersion1,  // as stored, in 8 bits and without alpha; a JPEG with stray bytes is damaged
};

// The parts of a JPEG's or PNG's header that affect decoding.
struct ImageHeader {
  ImageShape shape;
  bool wide = false;
  bool has_alpha = false;
  int orientation = 1;  // EXIF's, from 1 to 8
};

// How many bytes HasImageMagic() needs to see.
inline constexpr size_t kImageMagicBytes = 8;

// Whether `start` begins as a JPEG or a PNG does.
bool HasImageMagic(std::string_view start);

// Returns the header, with the shape after decoding. Throws a BadExample for a damaged header, a
// size past the limits, bytes that do not fill the shape, or a float that is not finite.
ImageHeader CheckedHeader(const StoredImage& image, Decoding decoding = Decoding::kAsShown);

// An encoded image becomes grey or RGB pixels. Throws a BadExample.
StoredImage Decoded(StoredImage image, Decoding decoding = Decoding::kAsShown);

// Reorders (C, H, W) values of `value_bytes` each to (H, W, C). Throws a BadExample unless they
// fill `shape`.
std::string Interleaved(std::string_view planes, ImageShape shape, size_t value_bytes);

// The codecs return pixels as they are stored, and Decoded() turns them upright. With a null
// `pixels`, only the header is read.
ImageHeader DecodeJpeg(std::string_view bytes, Decoding decoding, std::string* pixels);
ImageHeader DecodePng(std::string_view bytes, Decoding decoding, std::string* pixels);
// The codecs call this before they allocate. It throws a BadExample for too large an image.
void CheckPixelCount(uint64_t height, uint64_t width);
// Returns the orientation, from 1 to 8, in the EXIF data `tiff`, which starts at its byte order
// mark. Missing or damaged data gives 1, which is upright.
int ExifOrientation(std::string_view tiff);

}  // namespace gradwire
