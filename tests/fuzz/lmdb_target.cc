// A Caffe database's data.mdb.
#include "tests/fuzz/image_data.h"

namespace gradwire {
namespace {

void ReadDatabase(std::string_view input) { ReadFoundImages(input, "data.mdb", FindLmdbData); }

// The seeds have one leaf, a branch, and a value on a page of its own.
Seeds DatabaseSeeds() {
  Seeds seeds;
  for (const auto& [count, side] : {std::pair(2, 2), std::pair(4, 20), std::pair(1, 32)}) {
    const ImageShape shape{side, side, 3};
    const TempFolder folder;
    WriteLmdb(folder.path(), std::vector(count, RawDatum(shape, SomePixels(shape, 1), 1)));
    seeds.push_back('\1' + Contents(folder / "data.mdb"));
  }
  return seeds;
}

const bool kLmdbAdded = AddFuzzTarget("lmdb", {ReadDatabase, DatabaseSeeds});

}  // namespace
}  // namespace gradwire
