#include "data/split_names.h"

#include <algorithm>
#include <map>

#include "common/base/text.h"

namespace gradwire {

namespace fs = std::filesystem;

bool IsHiddenName(std::string_view name) { return name.starts_with('.') || name == "__MACOSX"; }

std::vector<fs::path> VisibleEntries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (!IsHiddenName(name.native())) entries.push_back(folder / name);
  }
  if (error) {
    throw InputError("cannot list data folder '{}': {}; check its path and permissions",
                     folder.string(), ErrnoText(error.value()));
  }
  std::ranges::sort(entries);
  return entries;
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool IsRegularFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::string LowerCaseName(const fs::path& path) {
  std::string name = path.filename();
  for (char& letter : name) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return name;
}

NamedSplit SplitInName(const fs::path& path) {
  using enum NamedSplit;
  static const std::map<std::string, NamedSplit> splits = {
      {"train", kTrain},     {"training", kTrain},       {"test", kTest},
      {"testing", kTest},    {"val", kValidation},       {"valid", kValidation},
      {"eval", kValidation}, {"validation", kValidation}};
  std::string word;
  for (const char letter : LowerCaseName(path) + '.') {
    if (letter >= 'a' && letter <= 'z') {
      word += letter;
    } else if (const auto split = splits.find(std::exchange(word, "")); split != splits.end()) {
      return split->second;
    }
  }
  return kNone;
}

std::optional<DataSource> SplitsOfParts(const fs::path& folder, const SplitFiles& parts,
                                        const ReadParts& read) {
  using enum NamedSplit;
  if (parts.empty()) return std::nullopt;
  std::map<NamedSplit, SplitFiles> groups;
  for (const fs::path& part : parts) {
    const bool by_folder = folder / part.filename() != part && SplitInName(part) == kNone;
    groups[SplitInName(by_folder ? part.parent_path() : part)].push_back(part);
  }
  const auto source = [&](NamedSplit first, NamedSplit second) -> std::optional<SplitSource> {
    const bool has_first = !groups[first].empty();
    const SplitFiles chosen = groups[has_first ? first : second];
    if (chosen.empty()) return std::nullopt;
    std::vector<std::string> others;
    for (const fs::path& part : groups[second]) {
      others.push_back(fmt::format("'{}'", Printable(part.filename().string())));
    }
    std::string note;
    if (has_first && !others.empty()) note = "Not used: " + Listed(others);
    if (!has_first && first == kTest) note = "The test split is " + Listed(others);
    const auto read_chosen = [read, chosen, note](Reading& reading) {
      if (!note.empty()) reading.notes.push_back(note);
      return read(chosen, reading);
    };
    return SplitSource{chosen.front(), read_chosen,
                       chosen.size() == 1 ? chosen : SplitFiles{folder}};
  };
  return DataSource{source(kTrain, kNone), source(kTest, kValidation)};
}

SplitFiles PartsIn(const fs::path& folder, const std::function<bool(const fs::path&)>& is_part) {
  SplitFiles parts;
  for (const fs::path& entry : VisibleEntries(folder)) {
    if (is_part(entry)) {
      parts.push_back(entry);
    } else if (SplitInName(entry) != NamedSplit::kNone && IsFolder(entry)) {
      // Not VisibleEntries(): there may be very many, all of another format.
      std::error_code error;
      const size_t first = parts.size();
      for (fs::directory_iterator inner(entry, error); !error && inner != fs::directory_iterator();
           inner.increment(error)) {
        if (!IsHiddenName(inner->path().filename().native()) && is_part(*inner)) {
          parts.push_back(*inner);
        }
      }
      std::ranges::sort(std::span(parts).subspan(first));
    }
  }
  return parts;
}

void RefuseLabelFlag(const Reading& reading, std::string_view format) {
  if (!reading.settled && !reading.label.empty()) {
    throw InputError("--label '{}' chooses nothing in {}; leave it out", Printable(reading.label),
                     format);
  }
}

}  // namespace gradwire
