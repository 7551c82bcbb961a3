// The bridge to python/, which has the subcommands that draw. Training never crosses it.
#pragma once

#include <filesystem>

namespace gradwire {

// Writes the run's report.html, or says why it cannot. Never throws: the job's result stands.
void TryToReportOn(const std::filesystem::path& run_dir);

}  // namespace gradwire
