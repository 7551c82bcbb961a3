#include "data/images/exif.h"

#include <cstring>

namespace gradwire {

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

ImageShape UprightShape(ImageShape stored, int orientation) {
  return orientation < 5 ? stored : ImageShape{stored.width, stored.height, stored.channels};
}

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

}  // namespace gradwire
