#include "data/tables/vocabulary.h"

#include <algorithm>
#include <utility>

#include "common/base/error.h"
#include "common/base/text.h"
#include "data/tables/table_cells.h"

namespace gradwire {
namespace {

std::string VocabularyKey(std::string text) {
  // A last full stop is dropped, as the labels in the test file of UCI's census data have one.
  if (text.size() > 2 && text.back() == '.') text.pop_back();
  return text.size() == 1 ? text : FoldedText(text);
}

}  // namespace

const std::string& Vocabulary::Value::name() const {
  return std::ranges::max_element(spellings, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

void Vocabulary::Add(const Cell& cell) {
  const std::string text = CellText(cell);
  Value& value = values_[VocabularyKey(text)];
  if (value.spellings.empty()) {
    const Cell parsed = ParseCell(text);
    if (const auto* number = std::get_if<double>(&parsed)) value.number = *number;
  }
  ++value.spellings[text];
  ++cells_;
}

std::vector<std::string> Vocabulary::PartByCase(bool always) {
  constexpr int64_t kCellsPerSlip = 20;
  std::vector<std::string> parted;
  for (auto& [key, value] : std::exchange(values_, {})) {
    const std::string& name = value.name();
    int64_t odd = 0;
    for (const auto& [spelling, count] : value.spellings) {
      if (spelling != name && Lowercase(spelling) == Lowercase(name)) odd += count;
    }
    if (odd == 0 || (!always && (odd == 1 || kCellsPerSlip * odd < value.spellings.at(name)))) {
      values_.emplace(key, std::move(value));
      continue;
    }
    parted.clear();
    for (const auto& [spelling, count] : value.spellings) {
      values_.emplace(fmt::format("{}\n{}", key, spelling),
                      Value{value.number, {{spelling, count}}});
      parted.push_back(spelling);
    }
  }
  return parted;
}

bool Vocabulary::HasValueOfOneCell() const {
  return std::ranges::any_of(values_, [](const auto& entry) {
    return entry.second.spellings.size() == 1 && entry.second.spellings.begin()->second == 1;
  });
}

std::vector<std::string> Vocabulary::Names() const {
  std::multimap<double, std::string> numbers;
  for (const auto& [key, value] : values_) {
    if (value.number) numbers.emplace(*value.number, value.name());
  }
  std::vector<std::string> names;
  names.reserve(values_.size());
  for (const auto& [number, name] : numbers) names.push_back(name);
  for (const auto& [key, value] : values_) {
    if (!value.number) names.push_back(value.name());
  }
  return names;
}

void Vocabulary::NoteOddities(const std::string& column, std::vector<std::string>& notes) const {
  std::vector<std::string> merged;
  std::vector<std::string> rare;
  for (const auto& [key, value] : values_) {
    if (value.spellings.size() > 1) {
      merged.push_back(value.name());
    } else if (value.spellings.begin()->second == 1 && !key.empty()) {
      rare.push_back(value.name());
    }
  }
  if (!merged.empty()) {
    notes.push_back(fmt::format("In column {}, other spellings of {} count as the same",
                                QuotedCell(column), ListedCells(merged)));
  }
  if (!rare.empty() && cells_ >= 5 * std::ssize(values_)) {
    notes.push_back(fmt::format("In column {}, only one row has {}", QuotedCell(column),
                                ListedCells(rare, "or")));
  }
}

void NameIndex::Add(const std::string& name, int index) {
  by_name_.emplace(name, index);
  if (const auto [entry, fresh] = by_key_.emplace(VocabularyKey(name), index); !fresh)
    entry->second.reset();
}

std::optional<int> NameIndex::Find(const Cell& cell) const {
  const std::string text = CellText(cell);
  if (const auto same = by_name_.find(text); same != by_name_.end()) return same->second;
  const auto found = by_key_.find(VocabularyKey(text));
  return found == by_key_.end() ? std::nullopt : found->second;
}

std::string ListedCells(std::vector<std::string> texts, std::string_view last) {
  for (std::string& text : texts) text = QuotedCell(text);
  return Listed(texts, last);
}

}  // namespace gradwire
