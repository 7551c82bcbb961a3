// gradwire data: getting, listing, inspecting and importing data.
#include <array>

#include "cli/commands/commands.h"
#include "cli/datasets/data_commands.h"
#include "common/base/console.h"
#include "common/base/text.h"

namespace gradwire {
namespace {

struct DataSubcommand {
  std::string_view name;
  const char* usage;
  int (*run)(Arguments);
};

constexpr std::array kDataSubcommands = {
    DataSubcommand{"get", "get NAME       download a named set, and print where it is",
                   DataGetCommand},
    DataSubcommand{"list", "list           the named sets and the imported files", DataListCommand},
    DataSubcommand{"inspect", "inspect DATA   format, shape, classes, and a sheet of sample images",
                   DataInspectCommand},
    DataSubcommand{"import", "import DATA    pack any data into one file that opens fast",
                   DataImportCommand},
};

}  // namespace

int DataCommand(Arguments arguments) {
  const std::string word = arguments.empty() ? "" : arguments[0];
  std::string help = "Usage: gradwire data COMMAND [flags]\n\n";
  std::vector<std::string> names;
  for (const DataSubcommand& command : kDataSubcommands) {
    if (word == command.name) return command.run(arguments.subspan(1));
    help += fmt::format("  {}\n", command.usage);
    names.emplace_back(command.name);
  }
  if (word != "--help" && word != "-h" && word != "help")
    throw InputError("gradwire data needs a command first; give {}", Listed(names, "or"));
  PrintResult(help +
              "\nExamples:\n  gradwire data get mnist\n  gradwire data inspect photos\n"
              "\ngradwire data COMMAND --help has a command's flags and examples.\n");
  return 0;
}

}  // namespace gradwire
