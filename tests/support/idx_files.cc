#include "tests/support/idx_files.h"

#include <fstream>

#include "common/base/random.h"

namespace gradwire {
namespace {

void WriteIdxSplit(const std::string& prefix, uint32_t count, const IdxFolderOptions& options,
                   uint64_t key) {
  const uint32_t side = options.side;
  const uint32_t classes = options.classes;
  std::string images = IdxHeader(0x08, {count, side, side});
  std::string labels = IdxHeader(classes > 256 ? 0x0b : 0x08, {count});
  for (uint32_t example = 0; example < count; ++example) {
    const uint32_t label = example % classes;
    if (classes > 256) labels += static_cast<char>(label >> 8);
    labels += static_cast<char>(label);
    for (uint32_t pixel = 0; pixel < side * side; ++pixel) {
      const uint64_t noise = RandomBits(key, images.size()) % 96;
      images += static_cast<char>(noise + (pixel % classes == label ? 160 : 0));
    }
  }
  std::ofstream(prefix + "-images-idx3-ubyte", std::ios::binary) << images;
  std::ofstream(prefix + "-labels-idx1-ubyte", std::ios::binary) << labels;
}

}  // namespace

std::string IdxHeader(int type, const std::vector<uint32_t>& sizes) {
  std::string header = {0, 0, static_cast<char>(type), static_cast<char>(sizes.size())};
  for (const uint32_t size : sizes) {
    for (int shift = 24; shift >= 0; shift -= 8) header += static_cast<char>(size >> shift);
  }
  return header;
}

std::filesystem::path WriteIdxFolder(const std::filesystem::path& folder,
                                     const IdxFolderOptions& options) {
  std::filesystem::create_directories(folder);
  WriteIdxSplit(folder / "train", options.train, options, RandomBits(options.seed, 0));
  if (options.test > 0) {
    WriteIdxSplit(folder / "t10k", options.test, options, RandomBits(options.seed, 1));
  }
  return folder;
}

}  // namespace gradwire
