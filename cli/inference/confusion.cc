#include "cli/inference/confusion.h"

#include <algorithm>
#include <functional>

#include <fmt/format.h>

#include "cli/output/text_output.h"
#include "common/base/text.h"

namespace gradwire {

std::string ShareText(int64_t part, int64_t whole, int decimals) {
  if (whole == 0) return "-";
  return fmt::format("{:.{}f}%", 100 * static_cast<double>(part) / static_cast<double>(whole),
                     decimals);
}

ConfusionMatrix::ConfusionMatrix(const DataSchema& schema, int classes)
    : examples_(classes), predictions_(classes) {
  for (int label = 0; label < classes; ++label) names_.push_back(ClassNameOf(schema, label));
}

void ConfusionMatrix::Add(int actual, int predicted) {
  ++counts_[{actual, predicted}];
  ++examples_[actual];
  ++predictions_[predicted];
}

int64_t ConfusionMatrix::Count(int actual, int predicted) const {
  const auto found = counts_.find({actual, predicted});
  return found == counts_.end() ? 0 : found->second;
}

std::vector<ConfusionMatrix::Mistake> ConfusionMatrix::Mistakes() const {
  std::vector<Mistake> mistakes;
  for (const auto& [pair, count] : counts_) {
    if (pair.first != pair.second) mistakes.push_back({pair.first, pair.second, count});
  }
  std::ranges::stable_sort(mistakes, std::greater(), &Mistake::count);
  return mistakes;
}

std::string ConfusionMatrix::Text() const {
  constexpr int kMostClassesInMatrix = 16;
  return classes() <= kMostClassesInMatrix ? MatrixText() : WorstText();
}

std::string ConfusionMatrix::MatrixText() const {
  // If the names are too long for column heads, the rows get numbers and the columns use those.
  constexpr size_t kWidthForHeads = 60;
  const bool numbered = std::ranges::any_of(names_, [&](const std::string& name) {
    return name.size() * names_.size() > kWidthForHeads;
  });
  TextRows rows = {{""}};
  std::vector<std::string> last = {"precision"};
  for (int label = 0; label < classes(); ++label) {
    rows[0].push_back(numbered ? std::to_string(label) : names_[label]);
    last.push_back(ShareText(Count(label, label), predictions_[label], 0));
    std::vector<std::string>& row = rows.emplace_back();
    row.push_back(numbered ? fmt::format("{} {}", label, names_[label]) : names_[label]);
    for (int predicted = 0; predicted < classes(); ++predicted) {
      const int64_t count = Count(label, predicted);
      row.push_back(count == 0 ? "." : std::to_string(count));
    }
    row.push_back(ShareText(Count(label, label), examples_[label], 1));
  }
  rows[0].emplace_back("recall");
  rows.push_back(last);
  return "Rows are the actual classes, and columns the predicted ones.\n" + AlignedRows(rows);
}

std::string ConfusionMatrix::WorstText() const {
  constexpr size_t kMostRows = 10;
  std::vector<std::pair<double, int>> recalls;
  for (int label = 0; label < classes(); ++label) {
    const int64_t right = Count(label, label);
    if (right < examples_[label])
      recalls.emplace_back(static_cast<double>(right) / static_cast<double>(examples_[label]),
                           label);
  }
  if (recalls.empty()) return "No example was taken for another class.\n";
  std::ranges::sort(recalls);
  recalls.resize(std::min(recalls.size(), kMostRows));
  TextRows worst = {{"class", "examples", "recall", "precision"}};
  for (const auto& [recall, label] : recalls) {
    const int64_t right = Count(label, label);
    worst.push_back({names_[label], WithCommas(examples_[label]),
                     ShareText(right, examples_[label], 1),
                     ShareText(right, predictions_[label], 1)});
  }
  TextRows commonest = {{"actual", "predicted", "examples", "of the class"}};
  for (const auto& [actual, predicted, count] : Mistakes()) {
    if (commonest.size() > kMostRows) break;
    commonest.push_back({names_[actual], names_[predicted], WithCommas(count),
                         ShareText(count, examples_[actual], 1)});
  }
  return fmt::format("The worst of {} classes:\n{}\nThe commonest confusions:\n{}",
                     WithCommas(classes()), AlignedRows(worst), AlignedRows(commonest, 2));
}

std::string ConfusionMatrix::Csv() const {
  std::string csv = kCsvCorner;
  for (const std::string& name : names_) csv.append(",").append(SpreadsheetCell(name));
  for (int actual = 0; actual < classes(); ++actual) {
    csv.append("\n").append(SpreadsheetCell(names_[actual]));
    for (int predicted = 0; predicted < classes(); ++predicted)
      csv.append(",").append(std::to_string(Count(actual, predicted)));
  }
  return csv + '\n';
}

}  // namespace gradwire
