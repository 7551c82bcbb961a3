#include "data/tables/table.h"

#include <bit>
#include <cmath>
#include <utility>

#include <glog/logging.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "data/data_limits.h"

namespace gradwire {
namespace {

constexpr uint64_t kQuietNanBits = 0x7ff8'0000'0000'0000;

double NanWithPayload(uint32_t payload) { return std::bit_cast<double>(kQuietNanBits | payload); }

}  // namespace

Table::Table(Origin origin, std::vector<std::string> columns)
    : origin_(std::move(origin)), columns_(std::move(columns)) {
  CheckSize(origin_.name, 0, columns_.size());
}

void Table::CheckSize(const std::string& name, uint64_t rows, uint64_t columns) {
  if (columns > kMaxTableColumns) {
    throw InputError("{} has more than the limit of {} columns; keep fewer features", name,
                     WithCommas(kMaxTableColumns));
  }
  constexpr int64_t kMaxCells = (int64_t{kMaxSplitGibibytes} << 30) / sizeof(double);
  if (rows > kMaxExamples || rows * columns > kMaxCells) {
    throw InputError("{} has more than the limit of {} rows or {} cells; use a part of it", name,
                     WithCommas(kMaxExamples), WithCommas(kMaxCells));
  }
}

void Table::AddRow(std::span<const Cell> cells, int64_t position) {
  CHECK_EQ(cells.size(), columns_.size());
  CheckSize(origin_.name, rows() + 1, columns_.size());
  positions_.push_back(position);
  for (const Cell& cell : cells) {
    const auto* number = std::get_if<double>(&cell);
    const auto* text = std::get_if<std::string_view>(&cell);
    if (text == nullptr || text->empty()) {
      cells_.push_back(number == nullptr || std::isnan(*number) ? NanWithPayload(0) : *number);
      continue;
    }
    if (text->size() > kMaxCellBytes) {
      throw InputError("{} has a cell over the limit of {} bytes; remove its column",
                       Where(rows() - 1), WithCommas(kMaxCellBytes));
    }
    auto known = text_indices_.find(*text);
    if (known == text_indices_.end()) {
      known = text_indices_.emplace(*text, texts_.size()).first;
      texts_.emplace_back(known->first);
    }
    cells_.push_back(NanWithPayload(known->second + 1));
  }
}

Cell Table::At(size_t row, size_t column) const {
  const double stored = cells_[row * columns_.size() + column];
  if (!std::isnan(stored)) return stored;
  const auto payload = static_cast<uint32_t>(std::bit_cast<uint64_t>(stored));
  return payload == 0 ? Cell() : Cell(texts_[payload - 1]);
}

std::string Table::Where(size_t row) const {
  return fmt::format("{} {} of {}", origin_.unit, positions_[row], origin_.name);
}

}  // namespace gradwire
