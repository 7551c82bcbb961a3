// gradwire completion
#include "cli/commands/commands.h"
#include "cli/launch/resources.h"
#include "common/base/console.h"
#include "common/config/command_line.h"
#include "common/files/whole_file.h"

namespace gradwire {

int CompletionCommand(Arguments arguments) {
  const Command command{
      .name = "gradwire completion",
      .description =
          "Prints the script with which Bash completes commands, flags and their values. For this\n"
          "shell only: `source <(gradwire completion)`",
      .examples = {">> ~/.bash_completion"}};
  if (!ParseFlags(command, arguments)) return 0;
  PrintResult(
      ReadTextFile(ResourceFolder("completion") / "gradwire.sh", "completion script", 1 << 20));
  return 0;
}

}  // namespace gradwire
