// What a user's program finds on this host: its folder, its command and its variables.
#pragma once

#include "cli/agent/agent.pb.h"

namespace gradwire {

// Chooses a starting folder that exists here, and adds gradwire's package to PYTHONPATH.
void AdaptToThisHost(agent::Spawn& program);

// Checks whether the program could start here, without starting it.
agent::Survey SurveyFor(const agent::Spawn& program);

}  // namespace gradwire
