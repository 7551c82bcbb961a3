#pragma once

#include <filesystem>

#include <google/protobuf/message.h>

namespace gradwire {

// Reads a Protobuf text file. Throws an InputError that gives the file, the line and the cause.
void ReadConfigFile(const std::filesystem::path& path, google::protobuf::Message& settings);

}  // namespace gradwire
