#pragma once

#include <vector>

#include "common/config/command_line.h"

namespace gradwire {

// The headings under which --help lists the job flags. A flag that none of them has comes last.
std::vector<FlagGroup> JobFlagTopics();

}  // namespace gradwire
