#include "data/named/published_archives.h"

#include <vector>

#include "common/base/console.h"
#include "common/files/input_file.h"
#include "common/files/sha256.h"
#include "common/files/whole_file.h"
#include "data/core/split_names.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;

void CheckArchiveCopy(const fs::path& path, const PublishedArchive& set) {
  const InputFile file(path, "data file");
  std::vector<std::byte> bytes(file.size() == set.file.bytes ? file.size() : 0);
  file.ReadAt(0, bytes);
  if (Sha256(bytes) != set.file.sha256) {
    throw InputError(
        "{} does not have the checksum of {}'s; remove it, or give its path to train on it as it "
        "is",
        file.name(), set.name);
  }
}

void DownloadArchive(const PublishedArchive& set, const DataPlaces& places, const fs::path& path) {
  const std::string url =
      fmt::format("{}/{}", places.mirror.empty() ? set.base_url : places.mirror + "/" + set.name,
                  set.file.name);
  const fs::path folder = path.parent_path();
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw JobError("cannot create '{}' to download {}: {}; set GRADWIRE_CACHE to a writable folder",
                   folder.string(), set.name, ErrnoText(error.value()));
  }
  Say(fmt::format("Downloading {} into '{}'", url, folder.string()));
  DownloadLimits limits = places.download_limits;
  limits.max_bytes = set.file.bytes;
  std::string bytes;
  try {
    bytes = Download(url, limits);
    if (Sha256(std::as_bytes(std::span(bytes))) != set.file.sha256) {
      throw JobError("what arrived has the wrong checksum");
    }
  } catch (const Error& failure) {
    throw JobError("cannot download {} ({}); put {} in '{}' by hand, or set GRADWIRE_DATA_MIRROR",
                   url, failure.what(), set.file.name, folder.string());
  }
  WriteFileAtomically(path, {bytes});
}

}  // namespace

std::span<const PublishedArchive> PublishedArchives() {
  static const PublishedArchive sets[] = {
      {.name = "cifar10",
       .base_url = "https://www.cs.toronto.edu/~kriz",
       .file = {"cifar-10-binary.tar.gz", 170'052'171,
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"}},
  };
  return sets;
}

fs::path FindArchive(const PublishedArchive& set, const DataPlaces& places) {
  for (const fs::path& place : {places.system, places.cache}) {
    fs::path copy = place / set.name / set.file.name;
    if (!place.empty() && IsRegularFile(copy)) return copy;
  }
  return {};
}

fs::path FetchArchive(const PublishedArchive& set, const DataPlaces& places) {
  if (fs::path copy = FindArchive(set, places); !copy.empty()) {
    CheckArchiveCopy(copy, set);
    return copy;
  }
  if (places.cache.empty()) {
    throw InputError("there is no folder to download {} into; set GRADWIRE_CACHE or HOME",
                     set.name);
  }
  fs::path copy = places.cache / set.name / set.file.name;
  DownloadArchive(set, places, copy);
  return copy;
}

}  // namespace gradwire
