#include "cli/stat/stat_options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>

#include "common/base/console.h"
#include "common/base/text.h"

namespace gradwire {
namespace {

constexpr const char* kStatHelp = R"(Usage: gradwire stat [flags] [delay [count]]

Shows what hosts are doing, as dstat does: a row every `delay` seconds (1 by default; 0.25 works
too), `count` times or until Ctrl-C. This host's first row holds its averages since boot.

Columns, in the order given; without any: time, -cdngy, loopback and memory
  -c, --cpu          percent of all cores: user, system, idle, waiting for I/O, stolen
  -d, --disk         bytes read and written a second
  -n, --net          bytes received and sent a second, without loopback
  -N eth0,lo,total   these interfaces in place of the total
  -g, --page         bytes swapped in and out a second
  -y, --sys          interrupts and context switches a second
  -m, --mem          memory used, free, in buffers and in the cache
  --gpu              each NVIDIA GPU: percent of the time in use, memory used and in all
  -t, --time         date and time
  -T, --epoch        seconds since 1970
  -a, --all          the same as -cdngy

Output:
  --output FILE      also append the rows to FILE, in dstat's CSV layout
  --noheaders        show the header only once
  --nocolor, --color no colours, or colours even where stdout is not a terminal
  --noupdate         accepted for dstat's sake: a row is never redrawn

Several hosts side by side, over ssh:
  -H, --hosts A,B    their names
  --hostfile FILE    a file with a host on each line
  --cluster FILE     a cluster file
  --ssh_config FILE  a configuration for ssh, in place of ~/.ssh/config

Examples:
  gradwire stat -cnm 2 10
  gradwire stat -H node0,node1,node2 --output load.csv
)";

struct StatFlag {
  const char* name;  // empty if there is only the letter
  char letter;       // 0 if there is only the name
  bool takes_value;
  void (*apply)(StatOptions& options, const std::string& value);
};

template <char... Letters>
void ChooseColumns(StatOptions& options, const std::string& /*value*/) {
  options.letters += {Letters...};
}

template <auto Field>
void StoreText(StatOptions& options, const std::string& value) {
  options.*Field = value;
}

template <auto Field, bool Value>
void StoreSwitch(StatOptions& options, const std::string& /*value*/) {
  options.*Field = Value;
}

void StoreInterfaces(StatOptions& options, const std::string& list) {
  options.interfaces.assign(1, "");
  for (const char c : list) {
    if (c == ',') {
      options.interfaces.emplace_back();
    } else {
      options.interfaces.back() += c;
    }
  }
  if (std::ranges::count(options.interfaces, "") > 0) {
    throw InputError("-N '{}' has an empty name; write it as in -N eth0,total", Printable(list));
  }
}

constexpr std::array kStatFlags = {
    StatFlag{"cpu", 'c', false, ChooseColumns<'c'>},
    StatFlag{"disk", 'd', false, ChooseColumns<'d'>},
    StatFlag{"net", 'n', false, ChooseColumns<'n'>},
    StatFlag{"page", 'g', false, ChooseColumns<'g'>},
    StatFlag{"sys", 'y', false, ChooseColumns<'y'>},
    StatFlag{"mem", 'm', false, ChooseColumns<'m'>},
    StatFlag{"gpu", 0, false, ChooseColumns<'G'>},
    StatFlag{"time", 't', false, ChooseColumns<'t'>},
    StatFlag{"epoch", 'T', false, ChooseColumns<'T'>},
    StatFlag{"all", 'a', false, ChooseColumns<'c', 'd', 'n', 'g', 'y'>},
    StatFlag{"", 'N', true, StoreInterfaces},
    StatFlag{"output", 0, true, StoreText<&StatOptions::output>},
    StatFlag{"noheaders", 0, false, StoreSwitch<&StatOptions::repeat_headers, false>},
    StatFlag{"color", 0, false, StoreSwitch<&StatOptions::color, true>},
    StatFlag{"nocolor", 0, false, StoreSwitch<&StatOptions::color, false>},
    StatFlag{"noupdate", 0, false, ChooseColumns<>},
    StatFlag{"hosts", 'H', true, StoreText<&StatOptions::hosts>},
    StatFlag{"hostfile", 0, true, StoreText<&StatOptions::hostfile>},
    StatFlag{"cluster", 0, true, StoreText<&StatOptions::cluster>},
    StatFlag{"ssh_config", 0, true, StoreText<&StatOptions::ssh_config>},
};

const StatFlag& StatFlagNamed(std::string name) {
  std::ranges::replace(name, '-', '_');
  std::vector<std::string> known;
  for (const StatFlag& flag : kStatFlags) {
    if (*flag.name == 0) continue;
    if (name == flag.name) return flag;
    known.emplace_back(flag.name);
  }
  const std::string closest = ClosestWord(name, known);
  throw InputError(
      "there is no flag --{}; {}", Printable(name),
      closest.empty() ? "see gradwire stat --help" : "did you mean --" + closest + "?");
}

// Removes the next argument from `rest` to serve as the value of the flag that was typed so.
std::string TakeFlagValue(const std::string& typed, std::optional<std::string> attached,
                          Arguments& rest) {
  if (!attached && !rest.empty() && !rest.front().starts_with('-')) {
    attached = rest.front();
    rest = rest.subspan(1);
  }
  if (attached && !attached->empty()) return *attached;
  throw InputError("{} needs a value; see gradwire stat --help", typed);
}

void ApplyLongFlag(const std::string& argument, Arguments& rest, StatOptions& options) {
  const size_t equals = argument.find('=');
  const std::string typed = argument.substr(0, equals);
  const StatFlag& flag = StatFlagNamed(typed.substr(2));
  std::optional<std::string> attached;
  if (equals != std::string::npos) attached = argument.substr(equals + 1);
  if (flag.takes_value) {
    flag.apply(options, TakeFlagValue(typed, attached, rest));
  } else if (attached.value_or("true") == "true") {
    flag.apply(options, "");
  } else if (attached != "false") {
    throw InputError("{} is a switch; write it without a value", typed);
  }
}

void ApplyLetters(const std::string& argument, Arguments& rest, StatOptions& options) {
  for (size_t i = 1; i < argument.size(); ++i) {
    const std::string typed = {'-', argument[i]};
    const auto* flag = std::ranges::find(kStatFlags, argument[i], &StatFlag::letter);
    if (flag == kStatFlags.end()) {
      throw InputError("there is no flag {}; see gradwire stat --help", Printable(typed));
    }
    if (flag->takes_value) {
      std::optional<std::string> attached;
      if (i + 1 < argument.size()) attached = argument.substr(i + (argument[i + 1] == '=' ? 2 : 1));
      flag->apply(options, TakeFlagValue(typed, attached, rest));
      return;
    }
    flag->apply(options, "");
  }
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
  StatOptions options;
  std::vector<std::string> words;
  while (!arguments.empty()) {
    const std::string& argument = arguments.front();
    arguments = arguments.subspan(1);
    if (argument == "--help" || argument == "-h" || argument == "--version") {
      PrintResult(argument == "--version" ? "gradwire " GRADWIRE_VERSION "\n" : kStatHelp);
      return std::nullopt;
    }
    if (argument.starts_with("--")) {
      ApplyLongFlag(argument, arguments, options);
    } else if (argument.starts_with('-') && argument.find_first_not_of("0123456789.", 1) == 1) {
      ApplyLetters(argument, arguments, options);
    } else {
      words.push_back(argument);
    }
  }
  ApplyDelayAndCount(words, options);
  return options;
}

}  // namespace gradwire
