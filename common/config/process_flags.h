// Flags that say where one process stands in a job. They are no part of the job's config.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/telemetry/progress.h"
#include "common/transport/address.h"
#include "common/transport/credentials.h"

namespace gradwire {

struct ProcessOptions {
  std::vector<Address> ps_hosts;
  std::optional<int> task_index;
  Credentials credentials;
  double start_timeout = 0;
  std::filesystem::path run_dir;  // may be empty
  ProgressStyle progress = ProgressStyle::kLines;
};

// Reads and checks --ps_hosts, --task_index, --token_file, --no_auth, --start_timeout, --run_dir,
// --progress and GRADWIRE_TOKEN. Each program chooses which of them it offers.
ProcessOptions ProcessOptionsFromFlags();

// The value of --progress that selects `style`.
const char* ProgressFlagValue(ProgressStyle style);

// Throws an InputError if --ps_hosts was not given.
void RequirePsHosts(const ProcessOptions& options);

}  // namespace gradwire
