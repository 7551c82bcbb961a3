// The start-up and the error handling that every gradwire program shares.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "common/base/error.h"

namespace gradwire {

using Arguments = std::span<const std::string>;

// Sets the process up and runs `body` on the arguments after the program's name. Returns the exit
// status: body's own, or that of what it threw, after printing it.
int RunProgram(const char* name, int argc, char** argv, const std::function<int(Arguments)>& body);

// Runs `body`, and returns whatever it throws as an Error.
std::optional<Error> ErrorFrom(const std::function<void()>& body);

// Prints "PROGRAM: message" to stderr and the log.
void ReportError(const Error& error);

// Tunes malloc for a process that receives large messages. RunProgram() calls it.
void KeepFreedMemory();

}  // namespace gradwire
