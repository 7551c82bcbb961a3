#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "data/core/schema.pb.h"

namespace gradwire {

// Counts each pair of an actual and a predicted class. Only the pairs that occur take memory.
class ConfusionMatrix {
 public:
  struct Mistake {
    int actual = 0;
    int predicted = 0;
    int64_t count = 0;
  };

  static constexpr int kMostClassesInCsv = 5000;
  static constexpr char kCsvCorner[] = "actual/predicted";

  ConfusionMatrix(const DataSchema& schema, int classes);

  void Add(int actual, int predicted);

  int classes() const { return static_cast<int>(names_.size()); }
  const std::string& NameOf(int label) const { return names_[label]; }
  int64_t Count(int actual, int predicted) const;
  int64_t ExamplesOf(int label) const { return examples_[label]; }
  int64_t PredictionsOf(int label) const { return predictions_[label]; }
  // Returns the commonest first.
  std::vector<Mistake> Mistakes() const;

  // The whole matrix if it fits a terminal, or else the worst classes and the commonest mistakes.
  std::string Text() const;
  // A row for each actual class.
  std::string Csv() const;

 private:
  std::string MatrixText() const;
  std::string WorstText() const;

  std::vector<std::string> names_;
  std::vector<int64_t> examples_;
  std::vector<int64_t> predictions_;
  std::map<std::pair<int, int>, int64_t> counts_;
};

// "91.25%", or "-" if `whole` is 0.
std::string ShareText(int64_t part, int64_t whole, int decimals);

}  // namespace gradwire
