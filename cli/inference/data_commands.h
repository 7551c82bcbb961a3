// The parts of `gradwire data` that have files of their own, and what they share.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cli/inference/operand_command.h"
#include "common/config/job.pb.h"
#include "data/open_data.h"

namespace gradwire {

int DataImportCommand(Arguments arguments);
int DataInspectCommand(Arguments arguments);

// `own`, and then the job's flags that say how data is read.
std::vector<OperandCommand::Flag> DataReadingFlags(std::vector<OperandCommand::Flag> own);

// Reads `data` as a job with these flags would, but leaves what it would hold out in the training
// split.
DataRequest WholeDataRequest(const std::string& data, const JobConfig& flags);
int DataThreads(const JobConfig& flags);

inline constexpr std::string_view kImportedFolder = "imported";
// "CACHE/`folder`/photos-3fa9c1`extension`", the same for the same data and flags. It creates the
// folder. Throws an Error, which suggests `flag`.
std::filesystem::path PathInDataCache(std::string_view folder, const std::string& data,
                                      const JobConfig& flags, std::string_view extension,
                                      std::string_view flag);

}  // namespace gradwire
