// gradwire stat: a row of host samples after each delay, on stdout and in a CSV file.
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string_view>

#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "cli/stat/sample_source.h"
#include "cli/stat/stat_layout.h"
#include "cli/stat/stat_options.h"
#include "cli/stat/stat_table.h"
#include "common/base/clock.h"
#include "common/base/console.h"
#include "common/base/stop.h"
#include "common/monitor/dstat_csv.h"

namespace gradwire {
namespace {

bool StdoutTakesColor() {
  const char* refusal = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (refusal == nullptr || *refusal == 0) &&
         terminal != nullptr && std::string_view(terminal) != "dumb";
}

ScreenSize StdoutScreenSize() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return {};
  return {size.ws_col, size.ws_row};
}

// Returns false as soon as stdout has lost its reader. Throws if this process is told to stop.
bool WaitWhileStdoutIsRead(double until) {
  constexpr double kLongestPoll = 0.1;
  do {
    ThrowIfStopped();
    pollfd out = {.fd = STDOUT_FILENO};  // poll() always reports errors and hang-ups
    const double wait = std::clamp(until - Now(), 0.0, kLongestPoll);
    if (!std::cout || poll(&out, 1, static_cast<int>(std::ceil(wait * 1000))) > 0) return false;
  } while (Now() < until);
  return true;
}

std::optional<DstatCsv> OpenStatOutput(const StatOptions& options, Arguments arguments,
                                       const std::vector<StatHost>& hosts) {
  if (options.output.empty()) return std::nullopt;
  std::vector<std::string> names(hosts.size());
  std::ranges::transform(hosts, names.begin(), &StatHost::name);
  try {
    return DstatCsv(options.output, fmt::format("{}", fmt::join(names, ",")),
                    fmt::format("gradwire stat {}", fmt::join(arguments, " ")),
                    RecordedColumns(options, hosts));
  } catch (const Error& error) {
    throw InputError("{}", error.what());  // nothing has run yet, so the flag is at fault
  }
}

}  // namespace

int StatCommand(Arguments arguments) {
  const std::optional<StatOptions> options = ParseStatOptions(arguments);
  if (!options) return 0;
  StopGracefullyFromNowOn();
  const std::unique_ptr<SampleSource> source = OpenSampleSource(*options);
  std::optional<DstatCsv> csv = OpenStatOutput(*options, arguments, source->Hosts());
  StatTable table(ScreenLayouts(*options, source->Hosts()),
                  {options->color.value_or(StdoutTakesColor()), options->repeat_headers});

  int64_t rows = 0;
  const auto show = [&](const std::vector<wire::HostSample>& samples) {
    const double epoch = EpochSeconds();
    if (csv) csv->Append(epoch, samples);
    PrintResult(table.Row(epoch, samples, StdoutScreenSize()));
    ++rows;
  };
  double due = Now();
  if (const auto since_boot = source->SinceBoot(); !since_boot.empty()) show(since_boot);
  while (rows != options->count) {
    // Rows follow a fixed schedule, which restarts after a pause (Ctrl-Z, a pager).
    due = (Now() - due > options->delay / 2 ? Now() : due) + options->delay;
    if (!WaitWhileStdoutIsRead(due)) break;
    show(source->Sample());
  }
  return 0;
}

}  // namespace gradwire
