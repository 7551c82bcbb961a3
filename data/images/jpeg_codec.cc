#include <array>
#include <csetjmp>
#include <cstdio>
#include <string>

#include <fmt/core.h>
#include <jerror.h>
#include <jpeglib.h>

#include "data/images/stored_image.h"

namespace gradwire {
namespace {

// Each scan of a progressive JPEG passes over the whole image, and may take only a few bytes.
constexpr int kMaxJpegScans = 200;

// libjpeg reports a failure by a long jump, so the methods that call it hold nothing to destroy.
class JpegReader {
 public:
  JpegReader(std::string_view bytes, Decoding decoding)
      : bytes_(bytes), as_shown_(decoding == Decoding::kAsShown) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  // Four channels are CMYK.
  ImageShape ReadHeader() {
    if (setjmp(failure_) != 0) Throw();
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size());
    if (as_shown_) jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&jpeg_, TRUE);
    return {static_cast<int>(jpeg_.image_height), static_cast<int>(jpeg_.image_width),
            jpeg_.num_components};
  }

  // Must be called after ReadHeader() and before ReadRows().
  int Orientation() const {
    constexpr std::string_view kExif("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr;
         marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExif)) return ExifOrientation(data.substr(kExif.size()));
    }
    return 1;
  }

  void ReadRows(char* rows) {
    if (setjmp(failure_) != 0) Throw();
    jpeg_start_decompress(&jpeg_);
    const size_t row_bytes = size_t{jpeg_.output_width} * jpeg_.output_components;
    while (jpeg_.output_scanline < jpeg_.output_height) {
      auto* row = reinterpret_cast<JSAMPROW>(rows + jpeg_.output_scanline * row_bytes);
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    jpeg_finish_decompress(&jpeg_);
  }

 private:
  static JpegReader& Of(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }

  [[noreturn]] static void Fail(j_common_ptr jpeg) { std::longjmp(Of(jpeg).failure_, 1); }

  // libjpeg only warns of damaged data, and fills the gap with grey.
  static void OnMessage(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    // Many writers leave bytes between segments. Before a restart marker they mean a lost place.
    const int marker = jpeg->err->msg_parm.i[1];
    const bool is_padding =
        code == JWRN_EXTRANEOUS_DATA &&
        (Of(jpeg).jpeg_.input_scan_number == 0 ||
         (Of(jpeg).as_shown_ && (marker < JPEG_RST0 || marker > JPEG_RST0 + 7)));
    const bool harmless = code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                          code == JWRN_NOT_SEQUENTIAL || is_padding;
    if (level < 0 && !harmless) Fail(jpeg);
  }

  static void OnProgress(j_common_ptr jpeg) {
    if (Of(jpeg).jpeg_.input_scan_number > kMaxJpegScans) Fail(jpeg);
  }

  [[noreturn]] void Throw() {
    if (jpeg_.input_scan_number > kMaxJpegScans) {
      throw BadExample(fmt::format("is a JPEG of over {} scans", kMaxJpegScans));
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) throw BadExample("is a JPEG that is cut short");
    std::array<char, JMSG_LENGTH_MAX> words{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), words.data());
    throw BadExample(fmt::format("is a damaged JPEG ({})", words.data()));
  }

  std::string_view bytes_;
  bool as_shown_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf failure_{};
};

// The inks are stored inverted, as Adobe's programs write them and everyone else has since.
void CmykToRgb(std::string& pixels) {
  const size_t count = pixels.size() / 4;
  for (size_t i = 0; i < count; ++i) {
    const int white = static_cast<uint8_t>(pixels[4 * i + 3]);
    for (size_t channel = 0; channel < 3; ++channel) {
      const int light = static_cast<uint8_t>(pixels[4 * i + channel]);
      pixels[3 * i + channel] = static_cast<char>((light * white + 127) / 255);
    }
  }
  pixels.resize(3 * count);
}

}  // namespace

ImageHeader DecodeJpeg(std::string_view bytes, Decoding decoding, std::string* pixels) {
  JpegReader reader(bytes, decoding);
  const ImageShape stored = reader.ReadHeader();
  const int orientation = reader.Orientation();
  CheckPixelCount(stored.height, stored.width);
  if (stored.channels == 2 || stored.channels > 4) {
    throw BadExample(fmt::format("is a JPEG of {} channels", stored.channels));
  }
  if (pixels != nullptr) {
    pixels->resize(stored.size());
    reader.ReadRows(pixels->data());
    if (stored.channels == 4) CmykToRgb(*pixels);
  }
  return {.shape = {stored.height, stored.width, stored.channels == 1 ? 1 : 3},
          .orientation = orientation};
}

}  // namespace gradwire
