#include "worker/data/unpacked_file.h"

#include <algorithm>
#include <array>
#include <limits>

#include <glog/logging.h>
#include <zlib.h>

namespace gradwire {
namespace {

constexpr uint64_t kBestDeflateRatio = 1032;

bool GzipStartsAt(const InputFile& file, uint64_t offset) {
  std::array<uint8_t, 2> magic{};
  if (file.size() - offset < magic.size()) return false;
  file.ReadAt(offset, std::as_writable_bytes(std::span(magic)));
  return magic[0] == 0x1f && magic[1] == 0x8b;
}

}  // namespace

struct UnpackedFile::Gzip {
  Gzip() { CHECK_EQ(inflateInit2(&stream, MAX_WBITS + 16), Z_OK); }  // 16 selects gzip's framing
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { inflateEnd(&stream); }

  z_stream stream{};
  bool ended = false;
  std::array<std::byte, 1 << 17> input{};
};

UnpackedFile::UnpackedFile(const std::filesystem::path& path) : file_(path, "data file") {
  if (GzipStartsAt(file_, 0)) gzip_ = std::make_unique<Gzip>();
}

UnpackedFile::~UnpackedFile() = default;

uint64_t UnpackedFile::size_bound() const {
  return gzip_ ? file_.size() * kBestDeflateRatio : file_.size();
}

size_t UnpackedFile::Read(std::span<std::byte> bytes) {
  return gzip_ ? Inflate(bytes) : ReadStored(bytes);
}

Error UnpackedFile::Damaged(std::string_view problem) const {
  return InputError("{} {}; download or copy it again", name(), problem);
}

size_t UnpackedFile::ReadStored(std::span<std::byte> bytes) {
  const size_t count = std::min<uint64_t>(bytes.size(), file_.size() - position_);
  file_.ReadAt(position_, bytes.first(count));
  position_ += count;
  return count;
}

size_t UnpackedFile::Inflate(std::span<std::byte> bytes) {
  CHECK_LE(bytes.size(), std::numeric_limits<uInt>::max());
  z_stream& stream = gzip_->stream;
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_out = bytes.size();
  while (stream.avail_out > 0 && !gzip_->ended) {
    if (stream.avail_in == 0) {
      stream.next_in = reinterpret_cast<Bytef*>(gzip_->input.data());
      stream.avail_in = ReadStored(gzip_->input);
    }
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_STREAM_END) {
      // A gzip file may be several packed members in a row.
      const uint64_t next = position_ - stream.avail_in;
      gzip_->ended = next == file_.size();
      if (!gzip_->ended && !GzipStartsAt(file_, next)) {
        throw Damaged("has extra bytes after its gzip data");
      }
      inflateReset(&stream);
    } else if (status == Z_BUF_ERROR) {
      throw Damaged("is cut short");
    } else if (status != Z_OK) {
      throw Damaged(fmt::format("is damaged (gzip: {})",
                                stream.msg != nullptr ? stream.msg : zError(status)));
    }
  }
  return bytes.size() - stream.avail_out;
}

}  // namespace gradwire
