#include "cli/agent/file_cache.h"

#include <sodium.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include <fmt/format.h>

#include "common/base/error.h"
#include "common/base/program.h"
#include "common/files/input_file.h"
#include "common/transport/credentials.h"

namespace gradwire {

namespace fs = std::filesystem;

void ReadInPieces(const fs::path& path, const std::function<void(std::string_view)>& take) {
  const InputFile file(path, "file");
  std::vector<char> piece(128 << 10);
  for (uint64_t offset = 0; offset < file.size(); offset += piece.size()) {
    piece.resize(std::min<uint64_t>(piece.size(), file.size() - offset));
    file.ReadAt(offset, std::as_writable_bytes(std::span(piece)));
    take({piece.data(), piece.size()});
  }
}

agent::FileSet DescribeFiles(std::span<const fs::path> paths) {
  // It only picks the fastest code; without it the hash is the same.
  [[maybe_unused]] static const int ready = sodium_init();
  std::array<unsigned char, 16> checksum{};
  crypto_generichash_state state;
  crypto_generichash_init(&state, nullptr, 0, checksum.size());
  const auto hash = [&](std::string_view bytes) {
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(bytes.data()),
                              bytes.size());
  };

  agent::FileSet set;
  for (const fs::path& path : paths) {
    agent::FileSet::File& file = *set.add_files();
    file.set_path(absolute(path));
    file.set_size(InputFile(path, "file").size());
    hash(fmt::format("{}/{}/", path.filename().string(), file.size()));
    ReadInPieces(path, hash);
  }
  crypto_generichash_final(&state, checksum.data(), checksum.size());
  set.set_checksum(fmt::format("{:02x}", fmt::join(checksum, "")));
  return set;
}

uint64_t BytesOf(const agent::FileSet& set) {
  uint64_t bytes = 0;
  for (const auto& file : set.files()) bytes += file.size();
  return bytes;
}

FileCache::~FileCache() {
  std::error_code ignored;
  if (!partial_.empty()) remove_all(partial_, ignored);
}

fs::path FileCache::Locate(const agent::FileSet& set) const {
  std::vector<fs::path> originals;
  std::vector<fs::path> copies;
  for (const auto& file : set.files()) {
    originals.emplace_back(file.path());
    copies.push_back(folder_ / set.checksum() / originals.back().filename());
  }
  for (const auto* paths : {&copies, &originals}) {
    bool same = false;
    ErrorFrom([&] { same = DescribeFiles(*paths).checksum() == set.checksum(); });
    if (same) return paths->front();
  }
  return {};
}

void FileCache::Receive(const agent::FileSet& set) {
  arriving_ = set;
  arrived_.clear();
  partial_ = folder_ / (".partial-" + NewToken().substr(0, 12));
  create_directories(partial_);
  OpenNextOrCommit();
}

void FileCache::Append(std::string_view bytes) {
  if (partial_.empty()) return;  // its failure has been told
  if (!file_.write(bytes.data(), std::ssize(bytes)).flush()) {
    const int number = errno;
    remove_all(std::exchange(partial_, {}));
    throw JobError("cannot copy into {} ({}); free some space there", folder_.string(),
                   ErrnoText(number));
  }
  missing_ -= bytes.size();
  if (missing_ == 0) OpenNextOrCommit();
}

void FileCache::OpenNextOrCommit() {
  while (std::ssize(arrived_) < arriving_.files_size()) {
    const auto& next = arriving_.files(static_cast<int>(arrived_.size()));
    arrived_.push_back(partial_ / fs::path(next.path()).filename());
    file_ = std::ofstream(arrived_.back(), std::ios::binary);
    missing_ = next.size();
    if (missing_ > 0) return;
  }
  file_.close();
  if (DescribeFiles(arrived_).checksum() != arriving_.checksum()) {
    throw JobError("{} changed while it was copied; try again", arriving_.files(0).path());
  }
  // File by file, which also mends a damaged copy and suits a second job that copies the same set.
  create_directories(folder_ / arriving_.checksum());
  for (const fs::path& file : arrived_)
    rename(file, folder_ / arriving_.checksum() / file.filename());
  remove_all(std::exchange(partial_, {}));
}

}  // namespace gradwire
