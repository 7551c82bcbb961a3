// A tar or zip archive, which is unpacked.
#include "data/data_archive.h"
#include "tests/fuzz/image_data.h"

namespace gradwire {
namespace {

void UnpackArchiveFile(std::string_view input) {
  const auto path = Scratch().Write("archive", input);
  if (!IsDataArchive(path)) throw InputError("it is no archive");
  const TempFolder cache;
  UnpackIntoCache(path, cache.path(), {.bytes = 1 << 20, .entries = 50});
}

Seeds ArchiveSeeds() {
  const std::vector<ArchivedFile> files = {{"a/b/c", "one"}, {"a/d", "two"}};
  return {ArchiveOf(files, "gnutar"), ArchiveOf(files, "pax", "gzip"), ArchiveOf(files, "zip")};
}

const bool kArchiveAdded = AddFuzzTarget("archive", {UnpackArchiveFile, ArchiveSeeds});

}  // namespace
}  // namespace gradwire
