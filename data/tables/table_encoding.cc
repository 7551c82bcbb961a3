// EncodeTable(): matching a table to a schema, and filling the examples.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <new>
#include <optional>
#include <set>
#include <utility>

#include "common/base/error.h"
#include "common/base/text.h"
#include "data/data_limits.h"
#include "data/memory_dataset.h"
#include "data/tables/table.h"
#include "data/tables/table_cells.h"
#include "data/tables/table_features.h"
#include "data/tables/table_labels.h"
#include "data/tables/vocabulary.h"

namespace gradwire {
namespace {

constexpr double kLargestFeature = std::numeric_limits<float>::max();

// Where a table has what the schema describes.
struct ColumnMatch {
  std::vector<size_t> features;  // for each of the schema's columns
  std::optional<size_t> label;
};

ColumnMatch MatchByPosition(const Table& table, const Reading& reading) {
  const TableSchema& schema = reading.schema.table();
  const int width = static_cast<int>(table.columns().size());
  const bool lacks_label = schema.has_label_position() && width + 1 == schema.width();
  if (width != schema.width() && (!lacks_label || reading.needs_labels)) {
    throw InputError(
        "{} has {} but the training data has {}, with the label; give it the same columns",
        table.origin().name, Counted(width, "column"), schema.width());
  }
  const auto checked = [&](int position) -> size_t {
    if (position >= 0 && position < width) return position;
    throw InputError("the model's description of its columns is damaged; train it again");
  };
  ColumnMatch match;
  if (schema.has_label_position() && !lacks_label) match.label = checked(schema.label_position());
  for (const TableSchema::Column& column : schema.columns()) {
    const bool moved = lacks_label && column.position() > schema.label_position();
    match.features.push_back(checked(column.position() - (moved ? 1 : 0)));
  }
  return match;
}

ColumnMatch MatchByName(const Table& table, const Reading& reading) {
  std::map<std::string, size_t> exact;
  std::multimap<std::string, size_t> folded;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    exact.emplace(table.columns()[column], column);
    folded.emplace(FoldedText(table.columns()[column]), column);
  }
  std::set<size_t> taken;
  std::vector<std::string> lacking;
  const auto take = [&](const std::string& name, bool needed) -> std::optional<size_t> {
    std::optional<size_t> column;
    if (const auto same = exact.find(name); same != exact.end()) {
      column = same->second;
    } else if (const std::string key = FoldedText(name); folded.count(key) == 1) {
      column = folded.find(key)->second;
    }
    if (column && taken.insert(*column).second) return column;
    if (needed) lacking.push_back(name);
    return std::nullopt;
  };
  ColumnMatch match;
  for (const TableSchema::Column& column : reading.schema.table().columns())
    match.features.push_back(take(column.name(), true).value_or(0));
  match.label = take(reading.schema.label(), reading.needs_labels);
  if (!lacking.empty()) {
    throw InputError("{} has no column {}, as the training data has; add or rename it",
                     table.origin().name, ListedCells(lacking, "or"));
  }
  return match;
}

// Why a cell cannot stand in a column of numbers, as "cause; fix"; or null.
const char* NumberProblem(const Cell& cell) {
  if (std::holds_alternative<std::string_view>(cell))
    return "which holds numbers; write a plain number or leave the cell empty";
  const auto* number = std::get_if<double>(&cell);
  if (number != nullptr && std::abs(*number) > kLargestFeature)
    return "which is beyond a 32-bit float; write a smaller number or leave the cell empty";
  return nullptr;
}

// Those with numbers in `number_columns`, and a label if `label` is given.
std::vector<size_t> UsableRows(const Table& table, const std::vector<size_t>& number_columns,
                               std::optional<size_t> label, Reading& reading) {
  std::vector<size_t> rows;
  for (size_t row = 0; row < table.rows(); ++row) {
    const auto bad = std::ranges::find_if(number_columns, [&](size_t column) {
      return NumberProblem(table.At(row, column)) != nullptr;
    });
    if (bad != number_columns.end()) {
      const Cell cell = table.At(row, *bad);
      reading.OnBad(InputError("{} has {} in column {}, {}", table.Where(row),
                               QuotedCell(CellText(cell)), QuotedCell(table.columns()[*bad]),
                               NumberProblem(cell)));
    } else if (label && std::holds_alternative<std::monostate>(table.At(row, *label))) {
      reading.OnBad(InputError("{} has no label in column {}; fill it in", table.Where(row),
                               QuotedCell(table.columns()[*label])));
    } else {
      rows.push_back(row);
    }
  }
  return rows;
}

void CheckHasRows(const Table& table, size_t rows) {
  if (rows > 0) return;
  throw InputError("{} has no {}rows of data; give a file with at least one", table.origin().name,
                   table.rows() > 0 ? "usable " : "");
}

// Fills in the schema, and returns the usable rows.
std::vector<size_t> FitSchema(const Table& table, Reading& reading) {
  const std::optional<size_t> label = FindLabelColumn(table, reading);
  std::vector<ColumnKind> kinds = KindsOfColumns(table);
  if (label) kinds[*label] = ColumnKind::kUnused;
  std::vector<size_t> number_columns;
  for (size_t column = 0; column < kinds.size(); ++column) {
    if (kinds[column] == ColumnKind::kNumbers) number_columns.push_back(column);
  }
  std::vector<size_t> rows = UsableRows(table, number_columns, label, reading);
  CheckHasRows(table, rows.size());

  TableSchema& schema = *reading.schema.mutable_table();
  schema.Clear();
  schema.set_width(static_cast<int>(kinds.size()));
  schema.set_named(table.origin().named);
  if (label) {
    schema.set_label_position(static_cast<int>(*label));
    FitClasses(table, *label, rows, reading);
  }
  const std::vector<HoldOut::Use> uses = reading.hold_out.UsesOf(std::ssize(rows));
  std::vector<size_t> training_rows;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (uses[i] == HoldOut::kTraining) training_rows.push_back(rows[i]);
  }
  FitFeatures(table, kinds, training_rows, reading);
  return rows;
}

std::vector<size_t> RowsThatFitSchema(const Table& table, const ColumnMatch& match,
                                      Reading& reading) {
  std::vector<size_t> number_columns;
  for (int i = 0; i < std::ssize(match.features); ++i) {
    if (reading.schema.table().columns(i).categories().empty())
      number_columns.push_back(match.features[i]);
  }
  return UsableRows(table, number_columns, reading.needs_labels ? match.label : std::nullopt,
                    reading);
}

// Removes the rows of unknown classes from `rows`.
std::vector<int32_t> LabelsOfRows(const Table& table, std::optional<size_t> column,
                                  std::vector<size_t>& rows, Reading& reading) {
  std::vector<int32_t> labels;
  if (!column) {
    labels.resize(rows.size());
    return labels;
  }
  const auto& names = reading.schema.class_names();
  const NameIndex classes(names);
  const std::string known =
      names.empty() ? "whole numbers from 0" : ListedCells({names.begin(), names.end()});
  std::vector<size_t> kept;
  for (const size_t row : rows) {
    const Cell cell = table.At(row, *column);
    const std::optional<int> label = names.empty() ? OwnLabel(cell) : classes.Find(cell);
    if (label || !reading.needs_labels) {
      labels.push_back(label.value_or(0));
      kept.push_back(row);
    } else {
      reading.OnBad(InputError("{} has the label {}, but the training data's are {}; correct it",
                               table.Where(row), QuotedCell(CellText(cell)), known));
    }
  }
  rows = std::move(kept);
  return labels;
}

class RowEncoder {
 public:
  RowEncoder(const Table& table, const TableSchema& schema, std::vector<size_t> columns)
      : table_(table), schema_(schema), columns_(std::move(columns)) {
    for (const TableSchema::Column& column : schema.columns()) {
      categories_.emplace_back(column.categories());
      values_ += std::max(1, column.categories_size());
      pixels_ =
          pixels_ && column.categories().empty() && column.mean() == 0 && column.scale() == 255;
    }
  }

  std::shared_ptr<const Dataset> Load(const std::vector<size_t>& rows,
                                      std::vector<int32_t> labels) {
    if (values_ > kMaxExampleValues ||
        rows.size() * values_ * sizeof(float) > uint64_t{kMaxSplitGibibytes} << 30) {
      throw InputError(
          "{} would become {} of {} values, over the limit of {} GiB or {} values a row; use fewer "
          "rows or categories",
          table_.origin().name, Counted(std::ssize(rows), "row"), values_, kMaxSplitGibibytes,
          kMaxExampleValues);
    }
    if (pixels_ && std::ranges::all_of(rows, [&](size_t row) { return HoldsBytes(row); }))
      return LoadAs<uint8_t>(rows, std::move(labels));
    return LoadAs<float>(rows, std::move(labels));
  }

  // On the rows that were loaded.
  void AddNotes(std::vector<std::string>& notes) const {
    if (missing_ > 0) {
      notes.push_back(fmt::format("The column's training mean stands in for {} of {}",
                                  Counted(missing_, "missing number"), table_.origin().name));
    }
    if (unseen_ > 0) {
      notes.push_back(
          fmt::format("A category that no training row has is all zeros: {} of {}, as {}",
                      Counted(unseen_, "cell"), table_.origin().name, first_unseen_));
    }
  }

 private:
  // A square number of pixels is a grey image.
  ImageShape Shape() const {
    const int values = static_cast<int>(values_);
    const int side = static_cast<int>(std::lround(std::sqrt(values)));
    return pixels_ && side * side == values ? ImageShape{side, side, 1} : ImageShape{1, 1, values};
  }

  bool HoldsBytes(size_t row) const {
    return std::ranges::all_of(columns_, [&](size_t column) {
      return OwnLabel(table_.At(row, column)).value_or(256) < 256;
    });
  }

  template <typename Value>
  std::shared_ptr<const Dataset> LoadAs(const std::vector<size_t>& rows,
                                        std::vector<int32_t> labels) {
    auto row = rows.begin();
    return LoadIntoMemory<Value>(Shape(), std::move(labels), [&](std::span<Value> block) {
      for (; !block.empty(); block = block.subspan(values_)) Encode(*row++, block.data());
    });
  }

  void Encode(size_t row, uint8_t* values) const {
    for (const size_t column : columns_)
      *values++ = static_cast<uint8_t>(std::get<double>(table_.At(row, column)));
  }

  void Encode(size_t row, float* values) {
    for (int i = 0; i < schema_.columns_size(); ++i) {
      const TableSchema::Column& column = schema_.columns(i);
      const Cell cell = table_.At(row, columns_[i]);
      if (column.categories().empty()) {
        const auto* number = std::get_if<double>(&cell);
        if (number == nullptr) ++missing_;
        const double value =
            ((number != nullptr ? *number : column.missing()) - column.mean()) / column.scale();
        *values++ = static_cast<float>(std::clamp(value, -kLargestFeature, kLargestFeature));
        continue;
      }
      std::fill_n(values, column.categories_size(), 0.0F);
      if (const std::optional<int> category = categories_[i].Find(cell)) {
        values[*category] = 1;
      } else if (++unseen_ == 1) {
        first_unseen_ = QuotedCell(CellText(cell)) + " in column " + QuotedCell(column.name());
      }
      values += column.categories_size();
    }
  }

  const Table& table_;
  const TableSchema& schema_;
  const std::vector<size_t> columns_;  // the table's, for each of the schema's
  std::vector<NameIndex> categories_;  // likewise
  uint64_t values_ = 0;
  bool pixels_ = true;
  int64_t missing_ = 0;
  int64_t unseen_ = 0;
  std::string first_unseen_;
};

}  // namespace

std::shared_ptr<const Dataset> EncodeTable(const Table& table, Reading& reading) try {
  CheckHasRows(table, table.rows());
  std::vector<size_t> rows;
  ColumnMatch match;
  if (!reading.settled) {
    rows = FitSchema(table, reading);
    match = MatchByPosition(table, reading);
  } else if (reading.schema.table().columns().empty()) {
    throw InputError("{} is a table, but the training data is not; give data in the same format",
                     table.origin().name);
  } else {
    const bool by_name = table.origin().named && reading.schema.table().named();
    match = by_name ? MatchByName(table, reading) : MatchByPosition(table, reading);
    if (table.origin().named != reading.schema.table().named()) {
      reading.notes.push_back(fmt::format(
          "The columns of {} are taken in the training data's order", table.origin().name));
    }
    rows = RowsThatFitSchema(table, match, reading);
  }
  std::vector<int32_t> labels = LabelsOfRows(table, match.label, rows, reading);
  CheckHasRows(table, rows.size());
  RowEncoder encoder(table, reading.schema.table(), match.features);
  std::shared_ptr<const Dataset> dataset = encoder.Load(rows, std::move(labels));
  encoder.AddNotes(reading.notes);
  return dataset;
} catch (const std::bad_alloc&) {
  throw JobError("{} does not fit in memory; use fewer workers on this host or a smaller set",
                 table.origin().name);
}

}  // namespace gradwire
