// Finding CSV, TSV and LIBSVM files, alone or as the splits in a folder.
#include <algorithm>
#include <new>
#include <set>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "data/data_format.h"
#include "data/tables/csv_layout.h"
#include "data/tables/csv_reader.h"
#include "data/tables/libsvm_reader.h"
#include "data/tables/table_cells.h"
#include "data/tables/vocabulary.h"

namespace gradwire {
namespace {

// "Iris_Train2.csv" has iris, train and csv.
bool TableNameHas(const std::filesystem::path& path, const std::set<std::string_view>& words) {
  const std::string name = path.filename().string() + ".";
  std::string word;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool small = name[i] >= 'a' && name[i] <= 'z';
    const bool capital = name[i] >= 'A' && name[i] <= 'Z';
    if (!small && (!capital || (i > 0 && name[i - 1] >= 'a'))) {
      if (words.contains(FoldedText(word))) return true;
      word.clear();
    }
    if (small || capital) word += name[i];
  }
  return false;
}

bool IsTableFile(const std::filesystem::path& path) {
  const std::optional<std::string> start = StartOfText(path);
  if (start && (LooksLikeLibsvm(*start) || LooksLikeCsv(*start))) return true;
  // With such a name it is claimed anyway: the reader says best what is wrong.
  return TableNameHas(path.extension(), {"csv", "tsv"}) ||
         TableNameHas(path.stem().extension(), {"csv", "tsv"});
}

Table ReadTableFile(const std::filesystem::path& path, Reading& reading) try {
  const TableText file = ReadTableText(path, reading.notes);
  const std::string_view start = std::string_view(file.text).substr(0, kTextStartBytes);
  if (const std::string opening = FoldedText(TrimmedCell(start).substr(0, 9));
      opening == "<!doctype" || opening.starts_with("<html")) {
    throw InputError("{} is a web page, not a table; download the raw file", file.name);
  }
  return LooksLikeLibsvm(start) ? ReadLibsvm(file, reading) : ReadCsv(file, reading);
} catch (const std::bad_alloc&) {
  throw JobError(
      "data file '{}' does not fit in memory; use fewer workers on this host or a smaller set",
      path.string());
}

SplitSource TableSplit(const std::filesystem::path& path) {
  return {
      .path = path,
      .read =
          [path](Reading& reading) { return EncodeTable(ReadTableFile(path, reading), reading); },
      .files = {path}};
}

std::optional<DataSource> FindTableFolder(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    const bool is_aside = name.starts_with('.') || name.starts_with("~$") ||
                          TableNameHas(name, {"readme", "license", "licence", "md", "names"});
    if (!is_aside && entry.is_regular_file(error)) files.insert(entry.path());
  }
  std::vector<std::string> train;
  std::vector<std::string> test;
  std::vector<std::string> others;
  for (const std::filesystem::path& file : files) {
    if (!IsTableFile(file)) continue;
    // LIBSVM's own sets are named like a1a and a1a.t.
    const bool is_test = TableNameHas(file, {"test", "testing"}) || file.extension() == ".t" ||
                         file.stem().extension() == ".t";
    const bool is_train = TableNameHas(file, {"train", "training"});
    (is_test == is_train ? others : is_test ? test : train).push_back(file.filename());
  }
  if (train.empty()) train.swap(others);
  if (train.empty() && test.empty()) return std::nullopt;
  if (train.size() > 1 || test.size() > 1) {
    throw InputError(
        "data folder '{}' holds several tables ({}); name one with --data, and any other with "
        "--test_data",
        folder.string(), ListedCells(train.size() > 1 ? train : test));
  }
  DataSource source;
  if (!test.empty()) source.test = TableSplit(folder / test[0]);
  if (!train.empty()) {
    source.train = TableSplit(folder / train[0]);
    source.train->read = [read = source.train->read, others](Reading& reading) {
      if (!others.empty())
        reading.notes.push_back(
            fmt::format("Left out: {} (named neither train nor test)", ListedCells(others)));
      return read(reading);
    };
  }
  return source;
}

}  // namespace

std::optional<DataSource> FindTableData(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) return FindTableFolder(path);
  if (!IsTableFile(path)) return std::nullopt;
  return DataSource{.train = TableSplit(path)};
}

}  // namespace gradwire
