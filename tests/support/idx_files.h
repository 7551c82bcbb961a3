// IDX data for tests.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace gradwire {

// The bytes before an IDX file's elements. `type` 0x08 is for unsigned bytes.
std::string IdxHeader(int type, const std::vector<uint32_t>& sizes);

struct IdxFolderOptions {
  int train = 600;
  int test = 100;  // 0 for no test files
  int side = 8;    // its square should be at least `classes`
  int classes = 4;
  uint64_t seed = 0;
};

// Creates `folder` with unpacked files under MNIST's names, and returns it. A linear model soon
// learns them: example i has the label c = i % classes, and every classes-th pixel from the c-th on
// is bright.
std::filesystem::path WriteIdxFolder(const std::filesystem::path& folder,
                                     const IdxFolderOptions& options = {});

}  // namespace gradwire
