// The distinct values of a column of classes or categories.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/tables/table.h"

namespace gradwire {

// Counts spellings with the same FoldedText(), with or without a last full stop, as one value.
// Single letters keep their case, so "a" is not "A".
class Vocabulary {
 public:
  void Add(const Cell& cell);

  // Separates spellings that differ in letter case, such as AA, Aa and aa, into values of their
  // own. Unless `always` is set, rare variants stay merged as typing errors. Call it after the last
  // Add(). Returns the spellings of one value that it separated, for a message.
  std::vector<std::string> PartByCase(bool always);

  bool HasValueOfOneCell() const;
  size_t size() const { return values_.size(); }
  // Each value in its commonest spelling: numbers by size, and then text in alphabetical order.
  std::vector<std::string> Names() const;
  // Adds notes on values that have several spellings, or are rare enough to be typing errors.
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

// Joins the quoted texts for a message: "'a', 'b' and 'c'".
std::string ListedCells(std::vector<std::string> texts, std::string_view last = "and");

}  // namespace gradwire
