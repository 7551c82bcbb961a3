// The datasets that can be asked for by name and are published as one archive.
#pragma once

#include <span>
#include <string>

#include "data/named/named_data.h"

namespace gradwire {

struct PublishedArchive {
  std::string name;
  std::string base_url;
  PublishedFile file;  // size and checksum are the archive's own, as packed
};

std::span<const PublishedArchive> PublishedArchives();

// The copy in the system's folder or the cache, unchecked. Empty if there is none.
std::filesystem::path FindArchive(const PublishedArchive& set, const DataPlaces& places);

// The intact archive in the system's folder or the cache, into which it is downloaded if need be.
// Throws an Error for a damaged copy or a failed download.
std::filesystem::path FetchArchive(const PublishedArchive& set, const DataPlaces& places);

}  // namespace gradwire
