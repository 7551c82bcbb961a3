#include <array>
#include <csetjmp>
#include <cstdio>
#include <new>
#include <string>

#include <fmt/core.h>
#include <png.h>

#include "common/base/text.h"
#include "data/images/stored_image.h"

namespace gradwire {
namespace {

// libpng reports a failure by a long jump, so the methods that call it hold nothing to destroy. Its
// simplified interface is no use here: it would apply gamma, and blend the alpha channel in.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, IgnoreWarning)),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  ImageShape ReadHeader() {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) Throw();
    png_set_read_fn(png_, this, Supply);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // text and profiles
    png_read_info(png_, info_);
    return {static_cast<int>(png_get_image_height(png_, info_)),
            static_cast<int>(png_get_image_width(png_, info_)),
            (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1};
  }

  void ReadRows(ImageShape shape, char* rows) {
    if (setjmp(png_jmpbuf(png_)) != 0) Throw();
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_strip_alpha(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const size_t row_bytes = shape.size() / shape.height;
    if (png_get_rowbytes(png_, info_) != row_bytes) png_error(png_, "unknown layout");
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

}  // namespace

ImageShape DecodePng(std::string_view bytes, std::string* pixels) {
  PngReader reader(bytes);
  const ImageShape shape = reader.ReadHeader();
  CheckPixelCount(shape.height, shape.width);
  if (pixels != nullptr) {
    pixels->resize(shape.size());
    reader.ReadRows(shape, pixels->data());
  }
  return shape;
}

}  // namespace gradwire
