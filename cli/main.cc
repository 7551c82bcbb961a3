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
  const char* purpose;
  int (*run)(Arguments);
};

constexpr std::array kSubcommands = {
    Subcommand{"train", "train a model through a parameter server", TrainCommand},
    Subcommand{"run", "start copies of your own program, with servers for them", RunCommand},
    Subcommand{"jobs", "list runs, and which are still running", JobsCommand},
    Subcommand{"logs", "print or follow a run's output", LogsCommand},
    Subcommand{"stop", "stop a running job", StopCommand},
    Subcommand{"data", "get, list, inspect or import data", DataCommand},
    Subcommand{"eval", "give a run's accuracy and confusion matrix", EvalCommand},
    Subcommand{"predict", "give a run's classes and probabilities for new data", PredictCommand},
    Subcommand{"compare", "run sync and async on equal terms, and tell what differs",
               CompareCommand},
    Subcommand{"sweep", "train with every combination of some settings", SweepCommand},
    Subcommand{"tune", "search for the settings that validate best", TuneCommand},
    Subcommand{"report", "draw runs in one HTML page, with figures for a write-up", ReportCommand},
    Subcommand{"doctor", "check that hosts are ready for a job", DoctorCommand},
    Subcommand{"stat", "watch the CPU, memory, disks and network of hosts, as dstat does",
               StatCommand},
    Subcommand{"completion", "print the script for Bash's completion", CompletionCommand},
};

void PrintUsage(std::ostream& out) {
  out << "Usage: gradwire COMMAND [flags]\n\n";
  for (const Subcommand& command : kSubcommands) {
    out << fmt::format("  {:<12}{}\n", command.name, command.purpose);
  }
  out << "\ngradwire help COMMAND, or gradwire COMMAND --help, has a command's flags and "
         "examples.\n"
         "gradwire --version prints the version.\n";
}

const Subcommand& SubcommandNamed(const std::string& word) {
  std::vector<std::string> names;
  for (const Subcommand& command : kSubcommands) {
    if (word == command.name) return command;
    names.emplace_back(command.name);
  }
  const std::string closest = ClosestWord(word, names);
  throw InputError(
      "'{}' is not a command; {}", Printable(word),
      closest.empty() ? "gradwire --help lists them" : "did you mean " + closest + "?");
}

// `words` may name a command's own command, as in "data import".
int HelpCommand(Arguments words) {
  if (words.empty() || words[0] == "help" || words[0].starts_with('-')) {
    PrintUsage(std::cout);
    return 0;
  }
  std::vector<std::string> arguments = {"--help"};
  if (words[0] == "data" && words.size() > 1) arguments.insert(arguments.begin(), words[1]);
  return SubcommandNamed(words[0]).run(arguments);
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
  // These are not for users.
  if (word == "agent") return AgentCommand(arguments.subspan(1));
  if (word == "devices") return DevicesCommand(arguments.subspan(1));
  if (word == "guard") return GuardCommand(arguments.subspan(1));
  if (word == "inspect") return InspectCommand(arguments.subspan(1));
  if (word == "run") HideExportedValues(arguments);
  return SubcommandNamed(word).run(arguments.subspan(1));
}

}  // namespace
}  // namespace gradwire

int main(int argc, char** argv) {
  return gradwire::RunProgram("gradwire", argc, argv, gradwire::CliMain);
}
