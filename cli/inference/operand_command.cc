#include "cli/inference/operand_command.h"

#include <algorithm>

#include <fmt/format.h>
#include <gflags/gflags.h>

#include "common/base/console.h"
#include "common/base/text.h"
#include "common/config/command_line.h"

namespace gradwire {
namespace {

std::string HelpOf(const OperandCommand& command) {
  std::string help =
      fmt::format("Usage: {}{}{}{}\n\n{}\n", command.name, command.operands.empty() ? "" : " ",
                  command.operands, command.flags.empty() ? "" : " [flags]", command.description);
  if (!command.flags.empty()) help += "\nFlags:\n";
  for (const auto& [name, words] : command.flags)
    help += fmt::format("  --{:<17}{}\n", name, words);
  if (!command.examples.empty()) help += "\nExamples:\n";
  for (const std::string& example : command.examples)
    help += fmt::format("  {} {}\n", command.name, example);
  return help;
}

bool AwaitsValue(const std::string& flag) {
  std::string name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  std::ranges::replace(name, '-', '_');
  gflags::CommandLineFlagInfo info;
  return gflags::GetCommandLineFlagInfo(name.c_str(), &info) && info.type != "bool";
}

}  // namespace

std::optional<std::vector<std::string>> ParseOperands(const OperandCommand& command,
                                                      Arguments arguments) {
  std::vector<std::string> operands;
  std::vector<std::string> flags;
  bool flags_ended = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    if (flags_ended || !argument.starts_with('-')) {
      operands.push_back(argument);
    } else if (argument == "--") {
      flags_ended = true;
    } else if (argument == "--help" || argument == "-h") {
      PrintResult(HelpOf(command));
      return std::nullopt;
    } else {
      flags.push_back(argument);
      if (AwaitsValue(argument) && i + 1 < arguments.size()) flags.push_back(arguments[++i]);
    }
  }
  FlagGroup known;
  for (const OperandCommand::Flag& flag : command.flags) known.names.push_back(flag.name);
  if (!ParseFlags({command.name, "", {known}}, flags)) return std::nullopt;
  if (operands.size() < command.least) {
    throw InputError("{0} takes {1}; see {0} --help", command.name, command.operands);
  }
  if (operands.size() > command.most) {
    throw InputError("'{}' is one argument too many; see {} --help",
                     Printable(operands[command.most]), command.name);
  }
  return operands;
}

}  // namespace gradwire
