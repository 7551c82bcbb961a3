// Which IDX files belong together, going by their names.
#pragma once

#include <filesystem>
#include <vector>

#include "data/core/data_source.h"

namespace gradwire {

// A path is empty where there is no such file.
struct IdxPair {
  std::filesystem::path images;
  std::filesystem::path labels;

  bool empty() const { return images.empty() && labels.empty(); }
};

struct IdxSet {
  IdxPair train;
  IdxPair test;
  IdxPair validation;
};

// Returns the sets in `folder` or, if it has none, in `raw` and `*/raw`, where torchvision puts
// them. Of two copies of a file, the unpacked one is taken. Throws an Error if `folder` is
// unreadable.
std::vector<IdxSet> FindIdxSets(const std::filesystem::path& folder);

// Reading a split throws an Error if one of its two files is missing.
DataSource IdxSource(const IdxSet& set);

}  // namespace gradwire
