#include "data/idx/idx_format.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "data/core/split_names.h"
#include "data/idx/idx_reader.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;

// What a name such as "emnist-digits-train-images-idx3-ubyte.gz" says.
struct IdxName {
  std::string set;  // the remaining words, which tell sets apart: "emnist digits "
  NamedSplit split = NamedSplit::kNone;
  bool is_labels = false;
  bool odd_ending = false;  // as in "train-images.png" or "train-images-idx3-ubyte.gz.md5"
};

struct NamedIdxFile {
  fs::path path;
  IdxName name;
};

std::vector<std::string> LowerCaseWords(const std::string& name) {
  std::vector<std::string> words(1);
  for (const char letter : Lowercase(name)) {
    if (std::string_view("-_. ").find(letter) != std::string_view::npos) {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  std::erase(words, "");
  return words;
}

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

bool DescribesEncoding(std::string_view word) {
  const std::string_view without_number = word.substr(0, word.find_last_not_of("0123456789") + 1);
  return IsOneOf(without_number, {"idx",   "ubyte",  "sbyte", "byte", "short", "int", "uint",
                                  "float", "double", "i",     "u",    "f",     "bin", "gz",
                                  "gzip",  "xz",     "bz",    "zst",  "zz",    "zlib"});
}

std::optional<IdxName> ParseIdxName(const fs::path& path) {
  IdxName name;
  bool has_role = false;
  for (const std::string& word : LowerCaseWords(path.filename().string())) {
    if (IsOneOf(word, {"images", "image", "labels", "label"})) {
      has_role = true;
      name.is_labels = word.starts_with("label");
    } else if (IsOneOf(word, {"train", "training"})) {
      name.split = NamedSplit::kTrain;
    } else if (IsOneOf(word, {"t10k", "test", "testing"})) {
      name.split = NamedSplit::kTest;
    } else if (name.split == NamedSplit::kNone &&
               IsOneOf(word, {"val", "valid", "validation", "dev"})) {
      name.split = NamedSplit::kValidation;
    } else if (!DescribesEncoding(word)) {
      name.set += word + " ";
      name.odd_ending = has_role;
    }
  }
  return has_role ? std::optional(name) : std::nullopt;
}

// Unpacked files come first, as they are quicker to read.
std::vector<NamedIdxFile> NamedIdxFiles(const fs::path& folder) {
  std::vector<NamedIdxFile> files;
  for (const fs::path& entry : VisibleEntries(folder)) {
    const std::optional<IdxName> name = ParseIdxName(entry);
    if (!name) continue;
    if (!IsFolder(entry)) {
      files.push_back({entry, *name});
      continue;
    }
    // Some archive tools unpack a file into a folder of its own name.
    for (const fs::path& inner : VisibleEntries(entry)) {
      const std::optional<IdxName> inner_name = ParseIdxName(inner);
      if (inner_name && !IsFolder(inner)) files.push_back({inner, *inner_name});
    }
  }
  std::ranges::stable_sort(files, {},
                           [](const NamedIdxFile& file) { return file.path.extension() == ".gz"; });
  return files;
}

void FillIfVacant(IdxPair& pair, const NamedIdxFile& file) {
  fs::path& place = file.name.is_labels ? pair.labels : pair.images;
  if (place.empty()) place = file.path;
}

void AddIdxSetsIn(const fs::path& folder, std::vector<IdxSet>& sets) {
  std::map<std::string, std::map<NamedSplit, IdxPair>> found;
  for (const NamedIdxFile& file : NamedIdxFiles(folder)) {
    if (!file.name.odd_ending) FillIfVacant(found[file.name.set][file.name.split], file);
  }
  for (auto& [name, pairs] : found) {
    using enum NamedSplit;
    const bool lone_validation = pairs.size() == 1 && pairs.contains(kValidation);
    if (lone_validation) std::swap(pairs[kNone], pairs[kValidation]);
    sets.push_back(
        {pairs[pairs.contains(kTrain) ? kTrain : kNone], pairs[kTest], pairs[kValidation]});
  }
}

std::optional<SplitSource> IdxSplitSource(const IdxPair& pair) {
  if (pair.empty()) return std::nullopt;
  const fs::path& present = pair.images.empty() ? pair.labels : pair.images;
  const auto read = [pair, present](Reading& reading) {
    if (pair.images.empty() || pair.labels.empty()) {
      throw InputError(
          "data file '{0}' has no {1} file beside it; add one with the same name but '{1}' for "
          "'{2}'",
          present.string(), pair.images.empty() ? "images" : "labels",
          pair.images.empty() ? "labels" : "images");
    }
    if (!reading.settled) reading.schema.set_format("IDX");
    return ReadIdx(pair.images, pair.labels);
  };
  return SplitSource{present, read, {pair.images, pair.labels}};
}

// Returns the set around one images file, or nothing if its name has neither "images" nor "labels".
// The set has other splits only if the file is named as training data.
std::optional<IdxSet> FindIdxSetOf(const fs::path& images) {
  const std::optional<IdxName> name = ParseIdxName(images);
  if (!name || (name->is_labels && !StartsLikeIdx(images))) return std::nullopt;
  if (name->is_labels) {
    throw InputError("'{}' is named as a labels file; give the images file or its folder instead",
                     images.string());
  }
  IdxSet set{.train = {.images = images}};
  const auto add_relatives = [&](const fs::path& folder) {
    for (const NamedIdxFile& file : NamedIdxFiles(folder)) {
      if (file.name.set != name->set) continue;
      if (file.name.split == name->split) {
        FillIfVacant(set.train, file);
      } else if (name->split == NamedSplit::kTrain && file.name.split != NamedSplit::kNone) {
        FillIfVacant(file.name.split == NamedSplit::kTest ? set.test : set.validation, file);
      }
    }
  };
  const fs::path folder = images.parent_path();
  add_relatives(folder);
  if (set.train.labels.empty() && ParseIdxName(folder)) add_relatives(folder.parent_path());
  return set;
}

std::optional<DataSource> FindIdxFolder(const fs::path& folder) {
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

std::vector<IdxSet> FindIdxSets(const fs::path& folder) {
  std::vector<IdxSet> sets;
  AddIdxSetsIn(folder, sets);
  if (!sets.empty()) return sets;
  std::vector<fs::path> parents = VisibleEntries(folder);
  parents.push_back(folder);
  for (const fs::path& parent : parents) {
    if (IsFolder(parent / "raw")) AddIdxSetsIn(parent / "raw", sets);
  }
  return sets;
}

DataSource IdxSource(const IdxSet& set) {
  DataSource source{IdxSplitSource(set.train), IdxSplitSource(set.test)};
  source.version_1 = std::make_shared<DataSource>(source);
  (source.test ? source.validation : source.test) = IdxSplitSource(set.validation);
  return source;
}

std::optional<DataSource> FindIdxData(const fs::path& path) {
  if (fs::is_directory(path)) return FindIdxFolder(path);
  // A file with an IDX name but other content is accepted, so that the reader can say what is
  // wrong.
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
