// One of CIFAR's binary files.
#include "tests/fuzz/image_data.h"

namespace gradwire {
namespace {

void ReadCifarFile(std::string_view input) { ReadFoundImages(input, "batch.bin", FindCifarData); }

Seeds CifarSeeds() {
  const std::string pixels(3072, 'a');
  return {"\1\2" + pixels + "\3" + pixels, "\2\x13\x63" + pixels};
}

const bool kCifarAdded = AddFuzzTarget("cifar", {ReadCifarFile, CifarSeeds});

}  // namespace
}  // namespace gradwire
