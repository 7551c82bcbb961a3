// The distinct values of a column of classes or categories.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/tables/table.h"

namespace gradwire {

// Spellings with the same FoldedText() are one value, with or without a last full stop. Single
// letters keep their case: "a" is not "A". So do others after PartByCase().
class Vocabulary {
 public:
  void Add(const Cell& cell);

  // After the last Add(). Makes values of their own of spellings that differ in letter case, as AA,
  // Aa and aa do: `always`, or unless the odd ones are rare enough to be slips. Returns those of
  // one value that it parted.
  std::vector<std::string> PartByCase(bool always);

  bool HasValueOfOneCell() const;
  size_t size() const { return values_.size(); }
  // Each value in its commonest spelling: numbers by size, and then text in alphabetical order.
  std::vector<std::string> Names() const;
  // Notes on values that have several spellings, or are rare enough to be slips.
  void NoteOddities(const std::string& column, std::vector<std::string>& notes) const;

 private:
  struct Value {
    std::optional<double> number;
    std::map<std::string, int64_t> spellings;  // with their counts

    const std::string& name() const;
  };

  std::map<std::string, Value> values_;
  int64_t cells_ = 0;
};

// Finds cells among the Names() of a Vocabulary.
class NameIndex {
 public:
  template <typename Names>
  explicit NameIndex(const Names& names) {
    for (int index = 0; const std::string& name : names) Add(name, index++);
  }

  std::optional<int> Find(const Cell& cell) const;

 private:
  void Add(const std::string& name, int index);

  std::map<std::string, int> by_name_;
  std::map<std::string, std::optional<int>> by_key_;  // nothing where several names have the key
};

// QuotedCell() of each, as a list.
std::string ListedCells(std::vector<std::string> texts, std::string_view last = "and");

}  // namespace gradwire
