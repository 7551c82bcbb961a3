#include "common/config/command_line.h"

#include <algorithm>
#include <iostream>
#include <optional>
#include <sstream>

#include <gflags/gflags.h>

#include "common/base/text.h"

namespace gradwire {
namespace {

void PrintFlagHelp(const std::string& name) {
  constexpr size_t kIndent = 20;
  constexpr size_t kWidth = 100;
  std::string line = fmt::format("  --{:<{}}", name, kIndent - 4);
  std::istringstream words(gflags::GetCommandLineFlagInfoOrDie(name.c_str()).description);
  for (std::string word; words >> word; line += " " + word) {
    if (line.size() + word.size() >= kWidth) {
      std::cout << line << '\n';
      line.assign(kIndent, ' ');
    }
  }
  std::cout << line << '\n';
}

void PrintHelp(const Command& command) {
  std::cout << "Usage: " << command.name << " [flags]\n\n" << command.description << '\n';
  std::string heading;
  for (const FlagGroup& group : command.flags) {
    if (group.title.empty()) continue;
    for (const std::string& name : group.names) {
      if (heading != group.HeadingOf(name)) {
        heading = group.HeadingOf(name);
        std::cout << '\n' << heading << ":\n";
      }
      PrintFlagHelp(name);
    }
  }
  if (!command.examples.empty()) std::cout << "\nExamples:\n";
  for (const std::string& example : command.examples) {
    std::cout << "  " << command.name << ' ' << example << '\n';
  }
}

gflags::CommandLineFlagInfo FindFlag(const Command& command, const std::string& name) {
  std::vector<std::string> known;
  for (const FlagGroup& group : command.flags) {
    known.insert(known.end(), group.names.begin(), group.names.end());
  }
  if (std::find(known.begin(), known.end(), name) != known.end()) {
    return gflags::GetCommandLineFlagInfoOrDie(name.c_str());
  }
  const std::string closest = ClosestWord(name, known);
  if (closest.empty()) {
    throw InputError("there is no flag --{}; see {} --help", Printable(name), command.name);
  }
  throw InputError("there is no flag --{}; did you mean --{}?", Printable(name), closest);
}

void SetFlag(const gflags::CommandLineFlagInfo& flag, const std::string& value) {
  if (!gflags::SetCommandLineOption(flag.name.c_str(), value.c_str()).empty()) return;
  const char* kind = flag.type == "bool"     ? "true or false"
                     : flag.type == "double" ? "a number"
                                             : "a whole number in its range";
  throw InputError("--{} takes {}, not '{}'", flag.name, kind, Printable(value));
}

}  // namespace

const std::string& FlagGroup::HeadingOf(const std::string& name) const {
  const auto topic = topics.find(name);
  return topic == topics.end() ? title : topic->second;
}

bool ParseFlags(const Command& command, Arguments arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    if (argument == "--help" || argument == "-h") {
      PrintHelp(command);
      return false;
    }
    if (argument == "--version") {
      std::cout << "gradwire " GRADWIRE_VERSION "\n";
      return false;
    }
    const size_t dashes = argument.find_first_not_of('-');
    if (dashes != 1 && dashes != 2) {
      throw InputError("'{}' is not a flag; write --name value, or --name=false for a switch",
                       Printable(argument));
    }

    const size_t equals = argument.find('=');
    std::string name = argument.substr(dashes, equals - dashes);
    std::replace(name.begin(), name.end(), '-', '_');
    if (name == "H") name = "hosts";
    const gflags::CommandLineFlagInfo flag = FindFlag(command, name);
    if (equals != std::string::npos) {
      SetFlag(flag, argument.substr(equals + 1));
    } else if (flag.type == "bool") {
      SetFlag(flag, "true");
    } else if (i + 1 < arguments.size() && !arguments[i + 1].starts_with("--")) {
      SetFlag(flag, arguments[++i]);
    } else {
      throw InputError("--{} needs a value; see {} --help", name, command.name);
    }
  }
  return true;
}

bool FlagGiven(const std::string& name) {
  return !gflags::GetCommandLineFlagInfoOrDie(name.c_str()).is_default;
}

void RequireInRange(const std::string& flag, double value, double least, double most) {
  if (value >= least && value <= most) return;
  throw InputError("--{} is {}; it must be from {} to {}", flag, value, least, most);
}

void RequireOneOf(const std::string& flag, const std::string& value,
                  const std::vector<std::string>& choices) {
  if (std::find(choices.begin(), choices.end(), value) != choices.end()) return;
  throw InputError("--{} is '{}'; it must be {}", flag, Printable(value), Listed(choices, "or"));
}

}  // namespace gradwire
