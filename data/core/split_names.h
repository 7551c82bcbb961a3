// Which files and folders make up which split, going by their names.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/core/data_source.h"

namespace gradwire {

// Dot-files, and what Apple's archiver adds.
bool IsHiddenName(std::string_view name);

// In the order of their names' bytes, without hidden ones. An empty `folder` is the current one.
std::vector<std::filesystem::path> VisibleEntries(const std::filesystem::path& folder);

bool IsFolder(const std::filesystem::path& path);
bool IsRegularFile(const std::filesystem::path& path);
std::string LowerCaseName(const std::filesystem::path& path);

enum class NamedSplit { kNone, kTrain, kTest, kValidation, kDev };

// Returns the split that a lower-case word such as "train" or "val" names.
NamedSplit SplitOfWord(std::string_view word);
// Finds the split by a word in the name, as in "cifar10_train_lmdb" or "birdsTest.csv", or by
// LIBSVM's ending ".t". A name with both "train" and "test" is of neither.
NamedSplit SplitInName(const std::filesystem::path& path);
// The same by the rules of version 1: the first such word, of which "dev" is none.
NamedSplit SplitInVersion1(const std::filesystem::path& path);

// A name such as "train-00002-of-00016.gz".
struct ShardName {
  static std::optional<ShardName> Of(const std::filesystem::path& file);

  std::string pattern;  // the same for all shards of a set
  int count;
};

// Notes the sets of shards among `files`. One that lacks some is a bad record to the `reading`.
void RequireAllShards(const SplitFiles& files, Reading& reading);

using ReadParts = std::function<std::shared_ptr<const Dataset>(const SplitFiles&, Reading&)>;

// Sorts `parts` by the split in their own name, or else in their folder's if that is not `folder`.
// Parts without one are training data if no others are. Of those named as test, validation and dev,
// the first that exist are the test split and the next the validation split. Nothing if there are
// no parts. Reading a split calls RequireAllShards().
std::optional<DataSource> SplitsOfParts(const std::filesystem::path& folder,
                                        const SplitFiles& parts, const ReadParts& read);

// The entries of `folder`, and of its subfolders that are named after a split, that pass `is_part`.
SplitFiles PartsIn(const std::filesystem::path& folder,
                   const std::function<bool(const std::filesystem::path&)>& is_part);

// "'a', 'b' and 3 more"
std::string QuotedNames(std::vector<std::string> names);

// Adds "Not used in 'folder'`why`: 'a' and 'b'" to the notes, unless there are no `names`.
void NoteUnusedIn(const std::filesystem::path& folder, const std::vector<std::string>& names,
                  std::string_view why, Reading& reading);

// For a format that has no use for --label. Throws an InputError if it is given.
void RefuseLabelFlag(const Reading& reading, std::string_view format);

}  // namespace gradwire
