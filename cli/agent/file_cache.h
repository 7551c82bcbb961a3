// Copies of the launcher's files on another host, in folders named by their checksum.
#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/agent/agent.pb.h"

namespace gradwire {

// Reads the files, for their checksum. Throws an InputError.
agent::FileSet DescribeFiles(std::span<const std::filesystem::path> paths);

// Calls `take` with one piece of the file after another.
void ReadInPieces(const std::filesystem::path& path,
                  const std::function<void(std::string_view)>& take);

uint64_t BytesOf(const agent::FileSet& set);

// Several processes may share the folder: a file appears in it whole or not at all.
class FileCache {
 public:
  explicit FileCache(std::filesystem::path folder) : folder_(std::move(folder)) {}
  // Removes a set that has only partly arrived.
  ~FileCache();

  // The set's first file: in the cache, or where the launcher has it if this host has the same
  // bytes there, as on a shared disk. Empty if neither.
  std::filesystem::path Locate(const agent::FileSet& set) const;

  // The files' bytes follow in order; no call of Append() spans two files. Both throw an Error.
  void Receive(const agent::FileSet& set);
  void Append(std::string_view bytes);

 private:
  void OpenNextOrCommit();

  const std::filesystem::path folder_;
  agent::FileSet arriving_;
  std::filesystem::path partial_;
  std::vector<std::filesystem::path> arrived_;
  std::ofstream file_;
  uint64_t missing_ = 0;
};

}  // namespace gradwire
