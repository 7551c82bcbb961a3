// Copies of the launcher's files on another host, in folders named by their checksum.
#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <span>
#include <string_view>
#include <utility>

#include "cli/agent/agent.pb.h"

namespace gradwire {

// Reads the files, and all that is in the folders among them, for their checksum. Throws an
// InputError.
agent::FileSet DescribeFiles(std::span<const std::filesystem::path> paths);

// Calls `take` with one piece of the file after another.
void ReadInPieces(const std::filesystem::path& path,
                  const std::function<void(std::string_view)>& take);

// Calls `take` with all that FileCache::Append() needs for a copy of the set.
void ReadForCopy(const agent::FileSet& set,
                 const std::function<void(const agent::FilePieces&)>& take);

// Only its user may read the folder. Several processes may share it: a set appears in it whole or
// not at all.
class FileCache {
 public:
  explicit FileCache(std::filesystem::path folder) : folder_(std::move(folder)) {}
  // Removes a set that has only partly arrived.
  ~FileCache();

  // Returns the set's first path in the cache, or the launcher's own path if this host has the same
  // bytes there, as on a shared disk. Returns an empty path if it has neither.
  std::filesystem::path Locate(const agent::FileSet& set) const;

  // Receive() starts a copy, and Append() takes its pieces in order. Both throw an Error.
  void Receive(const agent::FileSet& set);
  void Append(const agent::FilePieces& pieces);

 private:
  void Write(const agent::FilePieces::Piece& piece);
  void Commit();
  void Abandon();

  const std::filesystem::path folder_;
  agent::FileSet arriving_;
  std::filesystem::path partial_;
  std::ofstream file_;
};

}  // namespace gradwire
