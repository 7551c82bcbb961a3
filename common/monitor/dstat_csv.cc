#include "common/monitor/dstat_csv.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <ctime>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/text.h"
#include "common/files/whole_file.h"

namespace gradwire {
namespace {

constexpr const char* kCsvTitle = "\"Dstat 0.8.0 CSV output\"\n";
constexpr const char* kCsvAuthor =
    "\"Author:\",\"gradwire " GRADWIRE_VERSION "\",,,,\"URL:\",\"\"\n";

// Quotes a cell. Line breaks are replaced, because readers count lines to find the column names.
// Text that starts like a formula gets an apostrophe, or a spreadsheet would evaluate it.
std::string CsvTextCell(std::string_view text) {
  constexpr size_t kLongest = 4000;
  std::string cell = "\"";
  if (text.find_first_of("=+-@") == 0) cell += '\'';
  for (const char c : Printable(text, kLongest)) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

// The part of the header that dstat repeats whenever it appends to a file.
std::string CsvSectionHeader(const std::string& host, const std::string& command,
                             const Columns& columns) {
  std::vector<std::string> titles;
  std::vector<std::string> names;
  for (const ColumnGroup& group : columns) {
    const std::string owner = group.host.empty() ? "" : group.host + ":";
    const std::string prefix = group.qualified ? owner + group.title + ":" : owner;
    titles.push_back(CsvTextCell(owner + group.title));
    for (const std::string& name : group.names) names.push_back(CsvTextCell(prefix + name));
    titles.resize(names.size());
  }
  const std::string date = LocalTimeText(std::time(nullptr), "%d %b %Y %H:%M:%S %Z");
  return fmt::format("\"Host:\",{},,,,\"User:\",{}\n\"Cmdline:\",{},,,,\"Date:\",{}\n{}\n{}\n",
                     CsvTextCell(host), CsvTextCell(GetEnv("USER")), CsvTextCell(command),
                     CsvTextCell(date), fmt::join(titles, ","), fmt::join(names, ","));
}

// Three decimals at most, and never an exponent. Empty for a figure that is unknown.
std::string CsvNumberCell(double value) {
  if (std::isnan(value)) return "";
  std::string cell = fmt::format("{:.3f}", value);
  if (cell.ends_with(".000")) cell.resize(cell.size() - 4);
  return cell;
}

Error CsvWriteError(const std::filesystem::path& path, int number) {
  return JobError("cannot write {} ({}); check its folder and the space on its disk",
                  Printable(path.string()), ErrnoText(number));
}

}  // namespace

DstatCsv::DstatCsv(const std::filesystem::path& path, const std::string& host)
    : path_(path), columns_(DefaultCsvColumns()) {
  if (!Open()) return;
  Write(kCsvTitle + (kCsvAuthor + CsvSectionHeader(host, "gradwire train", columns_)));
}

DstatCsv::DstatCsv(const std::filesystem::path& path, const std::string& host,
                   const std::string& command, Columns columns)
    : path_(path), columns_(std::move(columns)) {
  const std::string opening = Open() ? std::string(kCsvTitle) + kCsvAuthor : "\n\n";
  Write(opening + CsvSectionHeader(host, command, columns_));
}

void DstatCsv::Append(double epoch_seconds, const wire::HostSample& sample) {
  Append(epoch_seconds, {&sample, 1});
}

void DstatCsv::Append(double epoch_seconds, std::span<const wire::HostSample> samples) {
  std::vector<std::string> cells;
  for (const ColumnGroup& group : columns_) {
    if (group.quantity == Quantity::kLocalTime) {
      cells.push_back(LocalTimeText(epoch_seconds));
    } else if (group.quantity == Quantity::kEpoch) {
      cells.push_back(fmt::format("{:.3f}", epoch_seconds));
    } else {
      for (const double value : group.values(samples[group.host_index])) {
        cells.push_back(CsvNumberCell(value));
      }
    }
  }
  Write(fmt::format("{}\n", fmt::join(cells, ",")));
}

bool DstatCsv::Open() {
  file_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file_.is_open()) throw CsvWriteError(path_, errno);
  return lseek(file_.get(), 0, SEEK_END) <= 0;
}

void DstatCsv::Write(const std::string& text) {
  const off_t size = lseek(file_.get(), 0, SEEK_END);
  if (WriteAll(file_.get(), text)) return;
  const int number = errno;
  // A full disk may cut a row in the middle of a number, so the partial row is removed.
  std::error_code ignored;
  if (size >= 0) std::filesystem::resize_file(path_, size, ignored);
  throw CsvWriteError(path_, number);
}

}  // namespace gradwire
