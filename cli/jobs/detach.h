#pragma once

#include <filesystem>
#include <string>

#include "common/base/program.h"

namespace gradwire {

// Whether --detach was given.
bool DetachRequested();

// Runs `gradwire SUBCOMMAND ARGUMENTS...` again, away from the terminal and with its output in the
// run directory. Waits until the job has begun, so that errors still show here. Returns the exit
// status for this process.
int Detach(const std::string& subcommand, Arguments arguments,
           const std::filesystem::path& run_dir);

}  // namespace gradwire
