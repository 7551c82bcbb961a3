// Finding a published set on this host, or else downloading it.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "data/core/data_source.h"
#include "data/named/download.h"
#include "data/named/published_sets.h"

namespace gradwire {

// The places in which a published set is looked for, in order.
struct DataPlaces {
  std::filesystem::path local;   // the user's folder, which may hold any set
  std::filesystem::path system;  // has a subfolder for each set
  std::filesystem::path cache;   // has a subfolder for each set; empty if there is no cache
  std::string mirror;            // if not empty, MIRROR/NAME replaces a set's own URLs
  DownloadLimits download_limits;

  static DataPlaces FromEnvironment();
};

// `known` lists the sets that `wanted` must not be confused with, and may include it. Any number of
// processes may share the cache. Throws an Error for a damaged copy or a failed download.
DataSplits OpenNamedData(const PublishedSet& wanted, std::span<const PublishedSet> known,
                         const DataPlaces& places);

// Returns the folder in which OpenNamedData() would find the set without a download, or an empty
// path. It checks only the files' names and the labels.
std::filesystem::path FindNamedData(const PublishedSet& wanted, std::span<const PublishedSet> known,
                                    const DataPlaces& places);

// Returns the archive's copy in the system's folder or the cache, unchecked, or an empty path.
std::filesystem::path FindArchive(const PublishedArchive& set, const DataPlaces& places);

// Returns an intact copy of the archive, after downloading it into the cache if there is none.
// Throws an Error for a damaged copy or a failed download.
std::filesystem::path FetchArchive(const PublishedArchive& set, const DataPlaces& places);

}  // namespace gradwire
