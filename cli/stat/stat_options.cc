#include "cli/stat/stat_options.h"

#include <algorithm>
#include <charconv>
#include <sstream>
#include <string_view>

#include "common/base/text.h"
#include "common/config/command_line.h"

namespace gradwire {
namespace {

Command StatCommandLine() {
  const std::vector<Flag> columns = {
      {"cpu", "percent of all cores: user, system, idle, waiting for I/O, stolen", 'c'},
      {"disk", "bytes read and written a second", 'd'},
      {"net", "bytes received and sent a second, without loopback", 'n'},
      {"", "these interfaces in place of the total", 'N', "eth0,lo,total"},
      {"page", "bytes swapped in and out a second", 'g'},
      {"sys", "interrupts and context switches a second", 'y'},
      {"mem", "memory used, free, in buffers and in the cache", 'm'},
      {"gpu", "each NVIDIA GPU: percent of the time in use, memory used and in all"},
      {"time", "date and time", 't'},
      {"epoch", "seconds since 1970", 'T'},
      {"all", "the same as -cdngy", 'a'}};
  const std::vector<Flag> output = {
      {"output", "also append the rows to FILE, in dstat's CSV layout", 0, "FILE"},
      {"noheaders", "show the header only once"},
      {"nocolor", "no colours"},
      {"color", "colours even where stdout is not a terminal"},
      {"noupdate", "accepted for dstat's sake: a row is never redrawn"}};
  const std::vector<Flag> hosts = {
      {"hosts", "their names", 'H', "A,B"},
      {"hostfile", "a file with a host on each line", 0, "FILE"},
      {"cluster", "a cluster file", 0, "FILE"},
      {"ssh_config", "a configuration for ssh, in place of ~/.ssh/config", 0, "FILE"}};
  return {
      "gradwire stat",
      "Shows what hosts are doing, as dstat does: a row every `delay` seconds (1 by default; 0.25\n"
      "works too), `count` times or until Ctrl-C. This host's first row holds its averages since "
      "boot.",
      {{.title = "Columns, in the order given (default: time, -cdngy, loopback and memory)",
        .flags = columns},
       {.title = "Output", .flags = output},
       {.title = "Several hosts side by side, over ssh", .flags = hosts}},
      {"-cnm 2 10", "-H node0,node1,node2 --output load.csv"},
      {"[delay [count]]", 0, SIZE_MAX},  // ApplyDelayAndCount() refuses a third
      Syntax::kDstat};
}

std::vector<std::string> InterfacesIn(const std::string& list) {
  std::vector<std::string> names;
  std::istringstream stream(list + ',');
  for (std::string name; std::getline(stream, name, ',');) names.push_back(name);
  if (std::ranges::count(names, "") > 0)
    throw InputError("-N '{}' has an empty name; write it as in -N eth0,total", Printable(list));
  return names;
}

void ApplyStatFlag(const Flag& flag, const std::string& value, StatOptions& options) {
  if (flag.value.empty() && value == "false") return;
  if (std::string_view("cdngymtT").find(flag.letter) != std::string_view::npos)
    options.letters += flag.letter;
  if (flag.name == "gpu") options.letters += 'G';
  if (flag.name == "all") options.letters += "cdngy";
  if (flag.letter == 'N') options.interfaces = InterfacesIn(value);
  if (flag.name == "output") options.output = value;
  if (flag.name == "noheaders") options.repeat_headers = false;
  if (flag.name == "color" || flag.name == "nocolor") options.color = flag.name == "color";
  if (flag.name == "hosts") options.hosts = value;
  if (flag.name == "hostfile") options.hostfile = value;
  if (flag.name == "cluster") options.cluster = value;
  if (flag.name == "ssh_config") options.ssh_config = value;
}

template <typename Number>
std::optional<Number> NumberWithin(std::string_view text, Number least, Number most) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const bool valid = error == std::errc() && end == text.end() && number >= least && number <= most;
  return valid ? std::optional(number) : std::nullopt;
}

void ApplyDelayAndCount(Arguments words, StatOptions& options) {
  constexpr double kShortestDelay = 0.01;  // the kernel counts processor time in such ticks
  constexpr double kLongestDelay = 86400;
  if (words.empty()) return;
  const std::optional<double> delay = NumberWithin(words[0], kShortestDelay, kLongestDelay);
  if (!delay) {
    throw InputError("the delay is '{}'; it must be a number of seconds from {} to {}",
                     Printable(words[0]), kShortestDelay, kLongestDelay);
  }
  options.delay = *delay;
  if (words.size() == 1) return;
  options.count = NumberWithin<int64_t>(words[1], 1, INT64_MAX);
  if (!options.count) {
    throw InputError("the count is '{}'; it must be a whole number from 1 on", Printable(words[1]));
  }
  if (words.size() > 2) {
    throw InputError("'{}' is one word too many; give only a delay and a count",
                     Printable(words[2]));
  }
}

}  // namespace

std::optional<StatOptions> ParseStatOptions(Arguments arguments) {
  const std::optional<ParsedArguments> parsed = ParseFlags(StatCommandLine(), arguments);
  if (!parsed) return std::nullopt;
  StatOptions options;
  for (const auto& [flag, value] : parsed->settings) ApplyStatFlag(flag, value, options);
  ApplyDelayAndCount(parsed->operands, options);
  return options;
}

}  // namespace gradwire
