// gradwire: the command that users type.
#include <array>
#include <iostream>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/launch/exported_values.h"
#include "common/base/program.h"
#include "common/base/text.h"

namespace gradwire {
namespace {

struct Subcommand {
  const char* name;
  std::string_view purpose;
  int (*run)(Arguments);
};

#define GRADWIRE_SUBCOMMAND_ENTRY(name, function, purpose) Subcommand{name, purpose, function},
constexpr std::array kSubcommands = {GRADWIRE_SUBCOMMANDS(GRADWIRE_SUBCOMMAND_ENTRY)};

void PrintUsage(std::ostream& out) {
  out << "Usage: gradwire COMMAND [flags]\n\n";
  for (const Subcommand& command : kSubcommands) {
    if (!command.purpose.empty()) out << fmt::format("  {:<12}{}\n", command.name, command.purpose);
  }
  out << "\ngradwire help COMMAND, or gradwire COMMAND --help, has a command's flags and "
         "examples.\n"
         "gradwire --version prints the version.\n";
}

const Subcommand& SubcommandNamed(const std::string& word, bool include_hidden) {
  std::vector<std::string> names;
  for (const Subcommand& command : kSubcommands) {
    const bool hidden = command.purpose.empty();
    if (word == command.name && (include_hidden || !hidden)) return command;
    if (!hidden) names.emplace_back(command.name);
  }
  const std::string closest = ClosestWord(word, names);
  throw InputError(
      "'{}' is not a command; {}", Printable(word),
      closest.empty() ? "gradwire --help lists them" : "did you mean " + closest + "?");
}

// `words` may name a nested command, as in "data import".
int HelpCommand(Arguments words) {
  if (words.empty() || words[0] == "help" || words[0].starts_with('-')) {
    PrintUsage(std::cout);
    return 0;
  }
  std::vector<std::string> arguments = {"--help"};
  if (words[0] == "data" && words.size() > 1) arguments.insert(arguments.begin(), words[1]);
  return SubcommandNamed(words[0], /*include_hidden=*/false).run(arguments);
}

int CliMain(Arguments arguments) {
  if (arguments.empty()) {
    PrintUsage(std::cerr);
    return kExitBadInput;
  }
  const std::string& word = arguments[0];
  if (word == "--help" || word == "-h" || word == "help") return HelpCommand(arguments.subspan(1));
  if (word == "--version") {
    std::cout << "gradwire " GRADWIRE_VERSION "\n";
    return 0;
  }
  if (word == "run") HideExportedValues(arguments);
  return SubcommandNamed(word, /*include_hidden=*/true).run(arguments.subspan(1));
}

}  // namespace
}  // namespace gradwire

int main(int argc, char** argv) {
  return gradwire::RunProgram("gradwire", argc, argv, gradwire::CliMain);
}
