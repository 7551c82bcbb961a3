#include "data/core/unpacked_file.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <string_view>

#include <archive.h>
#include <glog/logging.h>
#include <zlib.h>

#include "common/base/process_limits.h"
#include "common/files/tfrecord.h"

namespace gradwire {
namespace {

constexpr size_t kPackedPieceBytes = 1 << 17;

std::string StoredBytes(const InputFile& file, uint64_t offset, size_t most) {
  return file.BytesAt(offset, std::min<uint64_t>(most, file.size() - offset));
}

bool HasGzipMagic(std::string_view start) { return start.starts_with("\x1f\x8b"); }

// zlib's two bytes of header also begin some text, such as "x^2,y", so what follows must unpack.
bool IsZlib(const InputFile& file) {
  std::string start = StoredBytes(file, 0, 4096);
  if (!start.starts_with('x')) return false;
  z_stream stream{};
  CHECK_EQ(inflateInit(&stream), Z_OK);
  stream.next_in = reinterpret_cast<Bytef*>(start.data());
  stream.avail_in = start.size();
  std::array<Bytef, 4096> output{};
  int status = Z_OK;
  while (status == Z_OK) {
    stream.next_out = output.data();
    stream.avail_out = output.size();
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  const bool may_be_short_text = start.size() == file.size() && (start == "x" || start[1] == '^');
  return status == Z_STREAM_END || (status == Z_BUF_ERROR && !may_be_short_text);
}

struct ArchivePacking {
  const char* name;
  int (*support)(archive*);
};

std::optional<ArchivePacking> ArchivePackingOf(std::string_view start) {
  using std::string_view_literals::operator""sv;
  if (start.starts_with("\3757zXZ\0"sv)) return {{"xz", archive_read_support_filter_xz}};
  if (start.starts_with("\x28\xb5\x2f\xfd")) return {{"zstd", archive_read_support_filter_zstd}};
  if (start.size() >= 10 && start.starts_with("BZh") &&
      (start.substr(4, 6) == "1AY&SY" || start.substr(4, 6) == "\x17rE8P\x90")) {
    return {{"bzip2", archive_read_support_filter_bzip2}};
  }
  return std::nullopt;
}

}  // namespace

class UnpackedFile::Unpacker {
 public:
  Unpacker() = default;
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;
  virtual ~Unpacker() = default;

  virtual uint64_t best_ratio() const = 0;
  virtual size_t Read(std::span<std::byte> bytes) = 0;
};

// This uses zlib, because libarchive does not read zlib streams and does not check gzip's checksum.
class UnpackedFile::Inflater : public Unpacker {
 public:
  Inflater(UnpackedFile& owner, bool gzip) : owner_(owner), gzip_(gzip) {
    CHECK_EQ(inflateInit2(&stream_, MAX_WBITS + (gzip ? 16 : 0)), Z_OK);
  }
  ~Inflater() override { inflateEnd(&stream_); }

  uint64_t best_ratio() const override { return 1032; }

  size_t Read(std::span<std::byte> bytes) override {
    CHECK_LE(bytes.size(), std::numeric_limits<uInt>::max());
    const char* packing = gzip_ ? "gzip" : "zlib";
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = bytes.size();
    while (stream_.avail_out > 0 && !ended_) {
      if (stream_.avail_in == 0) {
        stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
        stream_.avail_in = owner_.ReadStored(input_);
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_STREAM_END) {
        // A gzip file may be several packed members in a row.
        const std::string next = StoredBytes(owner_.file_, owner_.position_ - stream_.avail_in, 2);
        ended_ = next.empty();
        if (!ended_ && !(gzip_ && HasGzipMagic(next))) {
          throw owner_.Damaged(fmt::format("has extra bytes after its {} data", packing));
        }
        inflateReset(&stream_);
      } else if (status == Z_BUF_ERROR) {
        throw owner_.Damaged("is cut short");
      } else if (status != Z_OK) {
        throw owner_.Damaged(fmt::format("is damaged ({}: {})", packing,
                                         stream_.msg != nullptr ? stream_.msg : zError(status)));
      }
    }
    return bytes.size() - stream_.avail_out;
  }

 private:
  UnpackedFile& owner_;
  bool gzip_;
  z_stream stream_{};
  bool ended_ = false;
  std::array<std::byte, kPackedPieceBytes> input_{};
};

class UnpackedFile::ArchiveFilter : public Unpacker {
 public:
  ArchiveFilter(UnpackedFile& owner, ArchivePacking packing)
      : owner_(owner), packing_(packing.name) {
    // Any other answer means that libarchive would start a program to do it.
    if (packing.support(archive_.get()) != ARCHIVE_OK) {
      throw InputError("{} is packed with {}, which this host's libarchive lacks; unpack it first",
                       owner.name(), packing.name);
    }
    archive_read_support_format_raw(archive_.get());
    archive_read_support_format_empty(archive_.get());
    if (archive_read_open(archive_.get(), this, nullptr, Supply, nullptr) != ARCHIVE_OK) Fail();
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    ended_ = status == ARCHIVE_EOF;
    if (!ended_ && status != ARCHIVE_OK) Fail();
    if (archive_filter_code(archive_.get(), 0) == ARCHIVE_FILTER_NONE) Fail();
  }

  uint64_t best_ratio() const override { return 1 << 21; }  // what bzip2 reaches on zeros

  size_t Read(std::span<std::byte> bytes) override {
    size_t filled = 0;
    while (filled < bytes.size() && !ended_) {
      const la_ssize_t count =
          archive_read_data(archive_.get(), &bytes[filled], bytes.size() - filled);
      if (count < 0) Fail();
      ended_ = count == 0;
      filled += count;
    }
    return filled;
  }

 private:
  static la_ssize_t Supply(archive* /*archive*/, void* filter, const void** bytes) {
    auto& self = *static_cast<ArchiveFilter*>(filter);
    *bytes = self.input_.data();
    try {
      return static_cast<la_ssize_t>(self.owner_.ReadStored(self.input_));
    } catch (const Error& error) {
      self.read_error_ = error;
      return ARCHIVE_FATAL;
    }
  }

  [[noreturn]] void Fail() const {
    if (read_error_) throw Error(*read_error_);
    throw owner_.Damaged(fmt::format("is cut short or damaged ({})", packing_));
  }

  UnpackedFile& owner_;
  const char* packing_;
  std::optional<Error> read_error_;
  bool ended_ = false;
  std::array<std::byte, kPackedPieceBytes> input_{};
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

UnpackedFile::UnpackedFile(const std::filesystem::path& path) : file_(path, "data file") {
  const std::string start = StoredBytes(file_, 0, kRecordHeaderBytes);
  if (FramedLength(start)) return;  // a TFRecord file starts with a length, which may spell a magic
  if (HasGzipMagic(start) || IsZlib(file_)) {
    unpacker_ = std::make_unique<Inflater>(*this, HasGzipMagic(start));
  } else if (const std::optional<ArchivePacking> packing = ArchivePackingOf(start)) {
    unpacker_ = std::make_unique<ArchiveFilter>(*this, *packing);
  }
}

UnpackedFile::~UnpackedFile() = default;

uint64_t UnpackedFile::size_bound() const {
  const uint64_t ratio = unpacker_ ? unpacker_->best_ratio() : 1;
  return std::min(file_.size(), std::numeric_limits<uint64_t>::max() / ratio) * ratio;
}

size_t UnpackedFile::Read(std::span<std::byte> bytes) {
  return unpacker_ ? unpacker_->Read(bytes) : ReadStored(bytes);
}

std::string UnpackedFile::ReadUpTo(size_t count) {
  if (!is_packed()) count = std::min<uint64_t>(count, file_.size() - position_);
  std::string bytes;
  for (size_t wanted = 0; bytes.size() == wanted && wanted < count;) {
    const size_t held = bytes.size();
    wanted = is_packed() ? std::min(count, 2 * held + kPackedPieceBytes) : count;
    RequireFreeMemory(wanted, name());
    bytes.resize(wanted);
    bytes.resize(held + Read(std::as_writable_bytes(std::span(bytes).subspan(held))));
  }
  return bytes;
}

size_t UnpackedFile::ReadStored(std::span<std::byte> bytes) {
  const size_t count = std::min<uint64_t>(bytes.size(), file_.size() - position_);
  file_.ReadAt(position_, bytes.first(count));
  position_ += count;
  return count;
}

}  // namespace gradwire
