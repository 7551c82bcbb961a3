#include "data/images/lmdb_file.h"

#include <bit>
#include <cstring>
#include <vector>

#include "data/core/data_limits.h"
#include "data/core/reading.h"
#include "data/core/unpacked_file.h"

namespace gradwire {
namespace {

// Version 1 of the format, as a 64-bit little-endian host writes it. The first two pages are
// headers, of which the later transaction's counts. The others form a B+ tree.
struct LmdbPage {
  uint64_t number;
  uint16_t unused;
  uint16_t flags;
  uint16_t offsets_end;  // its nodes' 16-bit offsets follow this struct
  uint16_t nodes_start;
};

struct LmdbTable {
  uint32_t page_bytes;  // in the first table only
  uint16_t flags;
  uint16_t depth;
  uint64_t page_counts[3];
  uint64_t records;
  uint64_t root;
};

struct LmdbHeader {
  LmdbPage page;
  uint32_t magic;
  uint32_t version;
  uint64_t mapping[2];
  LmdbTable free_pages;
  LmdbTable main;
  uint64_t last_page;
  uint64_t transaction;
};

// The key follows, and in a leaf the value. A branch has its child's page in the first six bytes.
struct LmdbNode {
  uint32_t value_bytes;
  uint16_t flags;
  uint16_t key_bytes;
};

constexpr uint32_t kLmdbMagic = 0xbeefc0de;
constexpr uint16_t kLmdbBranchPage = 1;
constexpr uint16_t kLmdbLeafPage = 2;
constexpr uint16_t kLmdbValueOnOwnPages = 1;  // the node then holds the first one's number
constexpr int kLmdbMaxDepth = 32;

template <typename Struct>
Struct LmdbStructIn(std::string_view bytes) {
  static_assert(std::endian::native == std::endian::little);
  if (bytes.size() < sizeof(Struct)) throw BadExample("is cut short");
  Struct result{};
  std::memcpy(&result, bytes.data(), sizeof result);
  return result;
}

}  // namespace

struct LmdbFile::Walk {
  const std::function<void(uint64_t)>& visit;
  std::vector<bool> seen;  // by page
  uint64_t records = 0;
};

bool LmdbFile::HasMagic(const std::filesystem::path& path) {
  const std::string start = UnpackedFile(path).ReadUpTo(sizeof(LmdbHeader));
  return start.size() == sizeof(LmdbHeader) && LmdbStructIn<LmdbHeader>(start).magic == kLmdbMagic;
}

LmdbFile::LmdbFile(const std::filesystem::path& path)
    : file_(path, "data file"), size_(file_.size()) {
  if (UnpackedFile content(path); content.is_packed()) {
    unpacked_.emplace();
    for (std::string piece; !(piece = content.ReadUpTo(1 << 20)).empty();) {
      if (unpacked_->size() >= kMaxUnpackedBytes || !unpacked_->Append(piece)) {
        throw InputError("{} is too large to unpack into the cache; unpack it first", name());
      }
    }
    size_ = unpacked_->size();
  }
  try {
    auto header = LmdbStructIn<LmdbHeader>(Bytes(0, sizeof(LmdbHeader)));
    page_bytes_ = header.free_pages.page_bytes;
    if (header.magic != kLmdbMagic || header.version != 1 || !std::has_single_bit(page_bytes_) ||
        page_bytes_ < 256 || page_bytes_ > 1 << 16) {
      throw file_.Damaged("is not an LMDB database of a 64-bit host");
    }
    const auto second = LmdbStructIn<LmdbHeader>(Bytes(page_bytes_, sizeof(LmdbHeader)));
    if (second.magic != kLmdbMagic) throw file_.Damaged("is damaged in page 1");
    if (second.transaction > header.transaction) header = second;
    root_ = header.main.root;
    records_ = header.main.records;
  } catch (const BadExample& bad) {
    throw file_.Damaged(bad.what());
  }
}

void LmdbFile::ForEachRecord(const std::function<void(uint64_t)>& visit) const {
  if (records_ > kMaxExamples) {
    throw InputError("{} declares {} records, over the limit of {}; use a smaller set", name(),
                     records_, kMaxExamples);
  }
  Walk walk{visit, std::vector<bool>(size_ / page_bytes_)};
  if (records_ > 0) VisitPage(root_, 0, walk);
  if (walk.records != records_) {
    throw file_.Damaged(fmt::format("has {} of its {} records", walk.records, records_));
  }
}

void LmdbFile::VisitPage(uint64_t page, int depth, Walk& walk) const {
  if (page >= walk.seen.size()) throw file_.Damaged(fmt::format("is cut short of page {}", page));
  const auto damaged = [&] { return file_.Damaged(fmt::format("is damaged in page {}", page)); };
  const std::string bytes = Bytes(page * page_bytes_, page_bytes_);
  const std::string_view view = bytes;
  const auto head = LmdbStructIn<LmdbPage>(view);
  const int kind = head.flags & (kLmdbBranchPage | kLmdbLeafPage);
  if (walk.seen[page] || depth > kLmdbMaxDepth || head.number != page ||
      (kind != kLmdbBranchPage && kind != kLmdbLeafPage) || head.offsets_end > page_bytes_) {
    throw damaged();
  }
  walk.seen[page] = true;
  for (size_t at = sizeof head; at + sizeof(uint16_t) <= head.offsets_end; at += sizeof(uint16_t)) {
    const auto offset = LmdbStructIn<uint16_t>(view.substr(at));
    if (offset < head.offsets_end || offset + sizeof(LmdbNode) > page_bytes_) throw damaged();
    const auto node = LmdbStructIn<LmdbNode>(view.substr(offset));
    if (kind == kLmdbBranchPage) {
      VisitPage(uint64_t{node.flags} << 32 | node.value_bytes, depth + 1, walk);
    } else {
      if (++walk.records > records_) throw damaged();
      walk.visit(page * page_bytes_ + offset);
    }
  }
}

std::string LmdbFile::KeyAt(uint64_t position) const {
  const auto node = LmdbStructIn<LmdbNode>(Bytes(position, sizeof(LmdbNode)));
  position += sizeof node;
  return Bytes(position, std::min<uint64_t>(node.key_bytes, size_ - position));
}

std::string LmdbFile::ValueAt(uint64_t position) const {
  const auto node = LmdbStructIn<LmdbNode>(Bytes(position, sizeof(LmdbNode)));
  if (node.flags > kLmdbValueOnOwnPages) throw BadExample("is a table, not a value");
  if (node.value_bytes > kMaxRecordBytes) {
    throw BadExample(fmt::format("is over the limit of {} MiB", kMaxRecordBytes >> 20));
  }
  uint64_t start = position + sizeof node + node.key_bytes;
  if (node.flags == kLmdbValueOnOwnPages) {
    const auto page = LmdbStructIn<uint64_t>(Bytes(start, sizeof(uint64_t)));
    start = std::min(page, size_ / page_bytes_) * page_bytes_;
    if (LmdbStructIn<uint64_t>(Bytes(start, sizeof page)) != page) throw BadExample("is damaged");
    start += sizeof(LmdbPage);
  }
  return Bytes(start, node.value_bytes);
}

std::string LmdbFile::Bytes(uint64_t offset, uint64_t count) const {
  if (offset + count > size_) throw BadExample("is cut short");
  return unpacked_ ? unpacked_->Read(offset, count) : file_.BytesAt(offset, count);
}

}  // namespace gradwire
