#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <limits>
#include <new>
#include <string>

#include <fmt/core.h>
#include <png.h>

#include "common/base/text.h"
#include "data/images/stored_image.h"

namespace gradwire {
namespace {

// libpng reports a failure by a long jump, so the methods that call it hold nothing to destroy. Its
// simplified interface is no use here: it would apply gamma.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, IgnoreWarning)),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  ImageHeader ReadHeader(Decoding decoding) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) Throw();
    png_set_read_fn(png_, this, Supply);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // text and profiles
    if (decoding == Decoding::kAsShown)
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                  reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(png_, info_);
    const int type = png_get_color_type(png_, info_);
    const ImageShape shape{static_cast<int>(png_get_image_height(png_, info_)),
                           static_cast<int>(png_get_image_width(png_, info_)),
                           (type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1};
    if (decoding == Decoding::kVersion1) return {shape};
    png_uint_32 exif_bytes = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
    return {.shape = shape,
            .wide = png_get_bit_depth(png_, info_) == 16,
            .has_alpha = (type & PNG_COLOR_MASK_ALPHA) != 0 ||
                         png_get_valid(png_, info_, PNG_INFO_tRNS) != 0,
            .orientation = ExifOrientation({reinterpret_cast<const char*>(exif), exif_bytes})};
  }

  void ReadRows(const ImageHeader& header, size_t row_bytes, char* rows) {
    if (setjmp(png_jmpbuf(png_)) != 0) Throw();
    png_set_expand(png_);
    (header.wide ? png_set_swap : png_set_scale_16)(png_);
    if (!header.has_alpha) png_set_strip_alpha(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != row_bytes) png_error(png_, "unknown layout");
    const ImageShape shape = header.shape;
    for (int i = 0; i < passes * shape.height; ++i) {
      png_read_row(png_, reinterpret_cast<png_bytep>(rows + i % shape.height * row_bytes), nullptr);
    }
    png_read_end(png_, nullptr);
  }

 private:
  static void Supply(png_structp png, png_bytep bytes, size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_longjmp(png, 1);
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(bytes), count));
  }

  [[noreturn]] static void Fail(png_structp png, const char* words) {
    auto& failure = static_cast<PngReader*>(png_get_error_ptr(png))->failure_;
    std::string_view(words).copy(failure.data(), failure.size() - 1);
    png_longjmp(png, 1);
  }

  static void IgnoreWarning(png_structp /*png*/, const char* /*words*/) {}

  [[noreturn]] void Throw() const {
    if (failure_[0] == '\0') throw BadExample("is a PNG that is cut short");
    throw BadExample(fmt::format("is a damaged PNG ({})", Printable(failure_.data())));
  }

  std::string_view unread_;
  std::array<char, 128> failure_{};
  png_structp png_;
  png_infop info_;
};

// Blends each pixel over white, and removes the alpha that follows its `channels`.
template <typename Sample>
void LayOverWhite(std::string& pixels, int channels) {
  constexpr uint32_t kWhite = std::numeric_limits<Sample>::max();
  const size_t colour_bytes = channels * sizeof(Sample);
  std::array<Sample, 4> pixel{};
  size_t kept = 0;
  for (size_t at = 0; at < pixels.size();
       at += colour_bytes + sizeof(Sample), kept += colour_bytes) {
    std::memcpy(pixel.data(), &pixels[at], colour_bytes + sizeof(Sample));
    for (int i = 0; i < channels; ++i)
      pixel[i] = static_cast<Sample>(kWhite -
                                     ((kWhite - pixel[i]) * pixel[channels] + kWhite / 2) / kWhite);
    std::memcpy(&pixels[kept], pixel.data(), colour_bytes);
  }
  pixels.resize(kept);
}

}  // namespace

ImageHeader DecodePng(std::string_view bytes, Decoding decoding, std::string* pixels) {
  PngReader reader(bytes);
  const ImageHeader header = reader.ReadHeader(decoding);
  const auto [height, width, channels] = header.shape;
  CheckPixelCount(height, width);
  if (pixels == nullptr) return header;
  const size_t row_bytes =
      size_t{header.wide ? 2U : 1U} * width * (channels + (header.has_alpha ? 1 : 0));
  pixels->resize(row_bytes * height);
  reader.ReadRows(header, row_bytes, pixels->data());
  if (header.has_alpha)
    (header.wide ? LayOverWhite<uint16_t> : LayOverWhite<uint8_t>)(*pixels, channels);
  return header;
}

}  // namespace gradwire
