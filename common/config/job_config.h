// Reading, checking and printing a JobConfig.
#pragma once

#include <filesystem>
#include <string>

#include "common/config/job.pb.h"

namespace gradwire {

inline constexpr int kMaxWorkers = 256;
inline constexpr int kMaxServers = 64;
inline constexpr int kMaxThreads = 512;

// Throws an InputError for a value that is out of range or does not go with another.
void CheckJob(const JobConfig& job);

// Throws an InputError that gives the file, the line and the cause.
JobConfig ReadJobFile(const std::filesystem::path& path);

// What ReadJobFile() reads.
std::string JobFileText(const JobConfig& job);

}  // namespace gradwire
