// One JPEG or PNG.
#include "data/images/stored_image.h"
#include "tests/fuzz/image_data.h"

namespace gradwire {
namespace {

void DecodeOneImage(std::string_view input) {
  try {
    const StoredImage image{.bytes = std::string(input)};
    const ImageShape shape = CheckedHeader(image).shape;
    if (shape.size() > 1 << 22) return;  // within the limits, but slow
    const StoredImage decoded = Decoded(image);
    CHECK_EQ(decoded.bytes.size(), shape.size() * decoded.value_bytes());
  } catch (const BadExample& bad) {
    throw InputError("{}", bad.what());
  }
}

Seeds ImageSeeds() {
  Seeds seeds = {PngOf({1, 2, 1}, "\1\1", 8, false, "abcdef"), PngOf({1, 1, 1}, "ab", 16)};
  for (const int channels : {1, 3, 4}) {
    const ImageShape shape{9, 9, channels};
    seeds.push_back(PngOf(shape, SomePixels(shape, 1), 8, channels == 3));
    seeds.push_back(JpegOf(shape, SomePixels(shape, 1), channels == 3));
  }
  return seeds;
}

const bool kImageAdded = AddFuzzTarget("image", {DecodeOneImage, ImageSeeds});

}  // namespace
}  // namespace gradwire
