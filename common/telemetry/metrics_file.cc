#include "common/telemetry/metrics_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "common/files/run_directory.h"
#include "common/files/whole_file.h"

namespace gradwire {

MetricsFile::MetricsFile(std::filesystem::path path, int64_t step) : path_(std::move(path)) {
  std::string kept =
      "step,time,examples,train_loss,test_loss,test_accuracy,learning_rate,examples_per_sec\n";
  std::ifstream earlier(path_);
  for (std::string row; std::getline(earlier, row) && !earlier.eof();) {
    const int64_t row_step = std::strtoll(row.c_str(), nullptr, 10);
    if (row_step > 0 && row_step <= step) kept += row + '\n';
  }
  WriteFileAtomically(path_, {kept});
  file_.open(path_, std::ios::app);
}

void MetricsFile::Append(const Row& row) {
  const std::string test =
      row.test ? fmt::format("{:.7g},{:.7g}", row.test->mean_loss(), row.test->accuracy()) : ",";
  file_ << fmt::format("{},{:.6f},{},{:.7g},{},{:.6g},{:.1f}", row.step, row.seconds, row.examples,
                       row.train_loss, test, row.learning_rate, row.examples_per_sec)
        << std::endl;
  if (!file_) throw RunFileError(path_, errno);
}

void MetricsFile::Summarize(const std::filesystem::path& path, Summary& summary) {
  std::ifstream metrics(path);
  for (std::string row; std::getline(metrics, row);) {
    const bool evaluated = row.find(",,") == std::string::npos;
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
