// gradwire: the command that users type.
#include <array>
#include <iostream>
#include <vector>

#include "cli/commands.h"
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
};

void PrintUsage(std::ostream& out) {
  out << "Usage: gradwire COMMAND [flags]\n\n";
  for (const Subcommand& command : kSubcommands) {
    out << fmt::format("  {:<9}{}\n", command.name, command.purpose);
  }
  out << "\ngradwire COMMAND --help lists a command's flags.\n";
}

int CliMain(Arguments arguments) {
  if (arguments.empty()) {
    PrintUsage(std::cerr);
    return kExitBadInput;
  }
  const std::string& word = arguments[0];
  if (word == "--help" || word == "-h" || word == "help") {
    PrintUsage(std::cout);
    return 0;
  }
  if (word == "--version") {
    std::cout << "gradwire " GRADWIRE_VERSION "\n";
    return 0;
  }
  // These are not for users.
  if (word == "agent") return AgentCommand(arguments.subspan(1));
  if (word == "devices") return DevicesCommand(arguments.subspan(1));
  if (word == "inspect") return InspectCommand(arguments.subspan(1));
  std::vector<std::string> names;
  for (const Subcommand& command : kSubcommands) {
    if (word == command.name) return command.run(arguments.subspan(1));
    names.emplace_back(command.name);
  }
  throw InputError("'{}' is not a command; begin with {}", Printable(word), Listed(names, "or"));
}

}  // namespace
}  // namespace gradwire

int main(int argc, char** argv) {
  return gradwire::RunProgram("gradwire", argc, argv, gradwire::CliMain);
}
