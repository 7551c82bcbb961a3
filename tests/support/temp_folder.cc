#include "tests/support/temp_folder.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include <glog/logging.h>

namespace gradwire {

TempFolder::TempFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "gradwire-test-XXXXXX";
  PCHECK(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TempFolder::Write(std::string_view name, std::string_view bytes) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

std::string Contents(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace gradwire
