#include "data/images/record_scan.h"

#include <optional>

#include "common/files/input_file.h"
#include "common/files/tfrecord.h"
#include "data/core/data_limits.h"
#include "data/core/reading.h"
#include "data/core/unpacked_file.h"

namespace gradwire {
namespace {

// Returns the length of what follows the header: the record and its footer.
size_t BodyLength(std::string_view header) {
  if (header.size() < kRecordHeaderBytes) throw BadExample("is cut short");
  const std::optional<uint64_t> length = FramedLength(header);
  if (!length) throw BadExample("has a length that fails its checksum");
  if (*length > kMaxRecordBytes) {
    throw BadExample(
        fmt::format("declares {} bytes, over the limit of {} MiB", *length, kMaxRecordBytes >> 20));
  }
  return *length + kRecordFooterBytes;
}

std::string_view RecordInBody(std::string_view body) {
  const std::string_view record = body.substr(0, body.size() - kRecordFooterBytes);
  if (!IsIntactRecord(record, body.substr(record.size()))) throw BadExample("fails its checksum");
  return record;
}

// Reads ahead, so that small records and the search for a header cost few system calls.
class RecordWindow {
 public:
  explicit RecordWindow(UnpackedFile& file) : file_(file) {}

  uint64_t offset() const { return offset_; }

  // Returns up to `count` bytes, which stay valid until the next call.
  std::string_view Peek(size_t count) {
    if (held_.size() - used_ < count) {
      held_.erase(0, std::exchange(used_, 0));
      held_ += file_.ReadUpTo(std::max<size_t>(count - held_.size(), 1 << 16));
    }
    return std::string_view(held_).substr(used_, count);
  }

  void Skip(size_t count) {
    used_ += count;
    offset_ += count;
  }

 private:
  UnpackedFile& file_;
  std::string held_;
  size_t used_ = 0;
  uint64_t offset_ = 0;
};

}  // namespace

bool StartsLikeRecords(const std::filesystem::path& path) {
  return FramedLength(UnpackedFile(path).ReadUpTo(kRecordHeaderBytes)).has_value();
}

void ScanRecords(const std::filesystem::path& path,
                 const std::function<void(const ScannedRecord&)>& take,
                 const std::function<void(const Error&)>& on_bad) {
  UnpackedFile file(path);
  RecordWindow window(file);
  for (int64_t number = 1; !window.Peek(1).empty(); ++number) {
    const uint64_t offset = window.offset();
    try {
      const size_t length = kRecordHeaderBytes + BodyLength(window.Peek(kRecordHeaderBytes));
      const std::string_view framed = window.Peek(length);
      window.Skip(framed.size());
      if (framed.size() < length) throw BadExample("is cut short");
      take({number, offset, RecordInBody(framed.substr(kRecordHeaderBytes))});
    } catch (const BadExample& bad) {
      on_bad(BadRecordError(number, offset, file.name(), bad));
    }
    if (window.offset() > offset) continue;
    do {
      window.Skip(1);
    } while (!window.Peek(1).empty() && !FramedLength(window.Peek(kRecordHeaderBytes)));
  }
}

std::string RecordAt(const std::filesystem::path& path, uint64_t offset) {
  const InputFile file(path, "data file");
  std::string bytes = file.BytesAt(offset + kRecordHeaderBytes,
                                   BodyLength(file.BytesAt(offset, kRecordHeaderBytes)));
  bytes.resize(RecordInBody(bytes).size());
  return bytes;
}

}  // namespace gradwire
