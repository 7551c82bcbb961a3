#include "data/idx/idx_names.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/error.h"
#include "data/core/split_names.h"
#include "data/idx/idx_reader.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;

// What a name such as "emnist-digits-train-images-idx3-ubyte.gz" says.
struct IdxName {
  enum class Split { kUnnamed, kTrain, kTest, kValidation };

  std::string set;  // the words that mean nothing else: "emnist digits "
  Split split = Split::kUnnamed;
  bool is_labels = false;
  bool odd_ending = false;  // as in "train-images.png" or "train-images-idx3-ubyte.gz.md5"
};

struct NamedIdxFile {
  fs::path path;
  IdxName name;
};

std::vector<std::string> LowerCaseWords(std::string_view name) {
  std::vector<std::string> words(1);
  for (const char letter : name) {
    if (std::string_view("-_. ").find(letter) != std::string_view::npos) {
      words.emplace_back();
    } else {
      words.back() += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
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
      name.split = IdxName::Split::kTrain;
    } else if (IsOneOf(word, {"t10k", "test", "testing"})) {
      name.split = IdxName::Split::kTest;
    } else if (name.split == IdxName::Split::kUnnamed &&
               IsOneOf(word, {"val", "valid", "validation", "dev"})) {
      name.split = IdxName::Split::kValidation;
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
  std::map<std::string, std::map<IdxName::Split, IdxPair>> found;
  for (const NamedIdxFile& file : NamedIdxFiles(folder)) {
    if (!file.name.odd_ending) FillIfVacant(found[file.name.set][file.name.split], file);
  }
  for (auto& [name, pairs] : found) {
    using enum IdxName::Split;
    const bool lone_validation = pairs.size() == 1 && pairs.contains(kValidation);
    if (lone_validation) std::swap(pairs[kUnnamed], pairs[kValidation]);
    sets.push_back(
        {pairs[pairs.contains(kTrain) ? kTrain : kUnnamed], pairs[kTest], pairs[kValidation]});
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
      } else if (name->split == IdxName::Split::kTrain &&
                 file.name.split != IdxName::Split::kUnnamed) {
        FillIfVacant(file.name.split == IdxName::Split::kTest ? set.test : set.validation, file);
      }
    }
  };
  const fs::path folder = images.parent_path();
  add_relatives(folder);
  if (set.train.labels.empty() && ParseIdxName(folder)) add_relatives(folder.parent_path());
  return set;
}

DataSource IdxSource(const IdxSet& set) {
  DataSource source{IdxSplitSource(set.train), IdxSplitSource(set.test)};
  source.version_1 = std::make_shared<DataSource>(source);
  (source.test ? source.validation : source.test) = IdxSplitSource(set.validation);
  return source;
}

}  // namespace gradwire
