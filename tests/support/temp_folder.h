#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace gradwire {

// A fresh folder that is removed, with all it holds, at the end of the scope.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  // Writes a file inside, and any folders on the way to it. Returns its path.
  std::filesystem::path Write(std::string_view name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

// A file's bytes; empty if it does not exist.
std::string Contents(const std::filesystem::path& path);

}  // namespace gradwire
