#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/base/error.h"
#include "data/core/data_source.h"
#include "data/idx/idx_names.h"
#include "data/idx/idx_reader.h"

namespace gradwire {
namespace {

std::optional<DataSource> FindIdxFolder(const std::filesystem::path& folder) {
  std::vector<IdxSet> sets = FindIdxSets(folder);
  // A stray file with a likely name must not make a folder ambiguous.
  const auto is_stray = [](const IdxSet& set) {
    return (set.train.images.empty() || set.train.labels.empty()) &&
           (set.test.images.empty() || set.test.labels.empty());
  };
  if (sets.empty()) return std::nullopt;
  const IdxSet first = sets.front();
  std::erase_if(sets, is_stray);
  if (sets.size() <= 1) return IdxSource(sets.empty() ? first : sets.front());

  std::vector<std::string> choices;
  for (const IdxSet& set : sets) {
    const IdxPair& pair = set.train.images.empty() ? set.test : set.train;
    choices.push_back(pair.images.lexically_relative(folder));
  }
  throw InputError("data folder '{}' holds several sets; give the path of one images file ({})",
                   folder.string(), fmt::join(choices, ", "));
}

}  // namespace

std::optional<DataSource> FindIdxData(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) return FindIdxFolder(path);
  // A file with an IDX name but other content is claimed too: the reader says best what is wrong.
  const bool starts_like_idx = StartsLikeIdx(path);
  if (const std::optional<IdxSet> set = FindIdxSetOf(path)) {
    if (starts_like_idx || !set->train.labels.empty()) return IdxSource(*set);
  }
  if (!starts_like_idx) return std::nullopt;
  throw InputError(
      "cannot tell which file holds the labels for '{}'; name the two alike, as in "
      "train-images-idx3-ubyte and train-labels-idx1-ubyte",
      path.string());
}

}  // namespace gradwire
