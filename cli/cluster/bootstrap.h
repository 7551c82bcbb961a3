// Starts an agent on a host that has nothing but sshd, a shell and coreutils.
#pragma once

#include <string>
#include <string_view>

#include "common/base/file_descriptor.h"

namespace gradwire {

// Marks the bootstrap's own lines, as the remote login scripts may print others.
inline constexpr std::string_view kBootstrapMark = "gradwire-bootstrap: ";

// Returns the command that ssh runs. It is a constant, so no user input reaches the remote shell as
// code.
std::string BootstrapCommand();

// Talks to that command until the agent runs, and copies the bundles that the host lacks. Returns
// false if the connection ends first. Throws an Error if it stalls or the host cannot run this
// build.
bool Bootstrap(const std::string& host, const FileDescriptor& from, const FileDescriptor& to);

}  // namespace gradwire
