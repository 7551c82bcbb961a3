// Which files and folders make up which split, going by their names.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/data_format.h"

namespace gradwire {

// Dot-files, and what Apple's archiver adds.
bool IsHiddenName(std::string_view name);

// In the order of their names' bytes, without hidden ones. An empty `folder` is the current one.
std::vector<std::filesystem::path> VisibleEntries(const std::filesystem::path& folder);

bool IsFolder(const std::filesystem::path& path);
bool IsRegularFile(const std::filesystem::path& path);
std::string LowerCaseName(const std::filesystem::path& path);

enum class NamedSplit { kNone, kTrain, kTest, kValidation };

// By a word in the name, as in "cifar10_train_lmdb".
NamedSplit SplitInName(const std::filesystem::path& path);

using ReadParts = std::function<std::shared_ptr<const Dataset>(const SplitFiles&, Reading&)>;

// Sorts `parts` by the split in their own name, or else in their folder's if that is not `folder`.
// Parts without one are training data if no others are, and validation parts test data likewise.
// What is left out gets a note. Nothing if there are no parts.
std::optional<DataSource> SplitsOfParts(const std::filesystem::path& folder,
                                        const SplitFiles& parts, const ReadParts& read);

// The entries of `folder`, and of its subfolders that are named after a split, that pass `is_part`.
SplitFiles PartsIn(const std::filesystem::path& folder,
                   const std::function<bool(const std::filesystem::path&)>& is_part);

// For a format that has no use for --label. Throws an InputError if it is given.
void RefuseLabelFlag(const Reading& reading, std::string_view format);

}  // namespace gradwire
