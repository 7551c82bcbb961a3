#include "common/telemetry/metrics_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "common/files/run_directory.h"
#include "common/files/whole_file.h"

namespace gradwire {

namespace {

std::string CellsOf(const Score& score) {
  return score.examples > 0 ? fmt::format("{:.7g},{:.7g}", score.mean_loss(), score.accuracy())
                            : ",";
}

// A resume may change the count of columns.
std::string WithCommasOf(std::string row, const std::string& header) {
  const auto commas = std::ranges::count(header, ',');
  auto has = std::ranges::count(row, ',');
  for (; has > commas; --has) row.erase(row.rfind(','));
  return row.append(commas - has, ',');
}

}  // namespace

MetricsFile::MetricsFile(std::filesystem::path path, int64_t step, const JobConfig& job)
    : path_(std::move(path)), wide_(job.validation_share() > 0 || job.loss_includes_decay()) {
  std::string header =
      "step,time,examples,train_loss,test_loss,test_accuracy,learning_rate,examples_per_sec";
  if (wide_) header += ",train_cross_entropy,validation_loss,validation_accuracy";
  std::string kept = header + '\n';
  std::ifstream earlier(path_);
  for (std::string row; std::getline(earlier, row) && !earlier.eof();) {
    const int64_t row_step = std::strtoll(row.c_str(), nullptr, 10);
    if (row_step > 0 && row_step <= step) kept += WithCommasOf(row, header) + '\n';
  }
  WriteFileAtomically(path_, {kept});
  file_.open(path_, std::ios::app);
}

void MetricsFile::Append(const Row& row) {
  file_ << fmt::format("{},{:.6f},{},{:.7g},{},{:.6g},{:.1f}", row.step, row.seconds, row.examples,
                       row.train_loss, CellsOf(row.scores.test), row.learning_rate,
                       row.examples_per_sec);
  if (wide_) file_ << fmt::format(",{:.7g},{}", row.cross_entropy, CellsOf(row.scores.validation));
  file_ << std::endl;
  if (!file_) throw RunFileError(path_, errno);
}

void MetricsFile::Summarize(const std::filesystem::path& path, Summary& summary) {
  std::ifstream metrics(path);
  for (std::string row; std::getline(metrics, row);) {
    const size_t gap = row.find(",,");
    const bool evaluated = gap == std::string::npos || std::count(row.data(), &row[gap], ',') > 4;
    std::replace(row.begin(), row.end(), ',', ' ');
    std::istringstream cells(row);
    double loss = 0;
    double accuracy = 0;
    if (cells >> summary.steps >> summary.train_seconds >> summary.examples >> loss) {
      summary.train_loss = loss;
    }
    if (evaluated && cells >> loss >> accuracy) summary.test = {loss, accuracy};
  }
}

}  // namespace gradwire
