// Reads an LMDB database's main table. LMDB's own library trusts the file, so that a damaged one
// crashes it, and maps it, so that the process seems to grow as large as the data.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "common/files/input_file.h"
#include "data/images/scratch_file.h"

namespace gradwire {

// Takes no lock, so the folder may be read-only, and nothing may write to it meanwhile. Any threads
// may share one.
class LmdbFile {
 public:
  // `path` is the data.mdb, which is unpacked into a scratch file if need be. Throws an Error.
  explicit LmdbFile(const std::filesystem::path& path);

  static bool HasMagic(const std::filesystem::path& path);

  const std::string& name() const { return file_.name(); }

  // Visits the records in the order of their keys, by their positions in the file. Throws an
  // InputError if the tree is damaged.
  void ForEachRecord(const std::function<void(uint64_t position)>& visit) const;

  // These throw a BadExample.
  std::string KeyAt(uint64_t position) const;
  std::string ValueAt(uint64_t position) const;

 private:
  struct Walk;

  void VisitPage(uint64_t page, int depth, Walk& walk) const;
  std::string Bytes(uint64_t offset, uint64_t count) const;

  InputFile file_;
  std::optional<ScratchFile> unpacked_;
  uint64_t size_;
  uint64_t page_bytes_ = 0;
  uint64_t root_ = 0;
  uint64_t records_ = 0;
};

}  // namespace gradwire
