// The value in `-x NAME=VALUE` may be a secret, and every user of a host can read a command line.
// So it moves to the environment, under a name that means nothing to the launcher itself, and the
// command line that is shown, recorded and passed on has only `-x NAME`.
#pragma once

#include <optional>
#include <string>

#include "common/base/program.h"

namespace gradwire {

// If `arguments`, which begin with the subcommand, hold such values, this process starts again
// without them. Throws an Error if it cannot.
void HideExportedValues(Arguments arguments);

// Returns what `-x NAME` gives the ranks: the value that was hidden, or else this process's own.
std::optional<std::string> ExportedValue(const std::string& name);

// Removes the hidden values from the environment, so that child processes do not inherit them.
void ForgetExportedValues();

}  // namespace gradwire
