// A packed data file.
#include <algorithm>
#include <cstring>

#include "data/core/memory_dataset.h"
#include "data/packed/packed_file.h"
#include "data/packed/packed_layout.h"
#include "tests/fuzz/target.h"

namespace gradwire {
namespace {

// An input is a byte of options and then the file. One option makes the header fit the manifest, or
// no change to that would get past the checksum.
void ReadPacked(std::string_view input) {
  const unsigned options = TakeByte(input);
  std::string bytes(input);
  if (PackedHeader header; (options & 1) != 0 && bytes.size() >= sizeof(header)) {
    std::memcpy(&header, bytes.data(), sizeof(header));
    const std::string_view manifest = input.substr(std::min(header.manifest_offset, input.size()));
    header.manifest_bytes = manifest.size();
    header.manifest_checksum = PackedChecksum(manifest);
    std::memcpy(bytes.data(), &header, sizeof(header));
  }
  const std::filesystem::path path = Scratch().Write("packed", bytes);
  Reading reading{.skip_bad = (options & 2) != 0};
  for (int split = 0; split < ReadPackedManifest(path).splits_size(); ++split) {
    const auto data =
        ReadPackedSplit(path, split, reading, (options & 4) != 0 ? 0 : kPackedBytesCheckedAtOnce);
    reading.Settle(data->shape());
    std::vector<float> values(data->shape().size());
    for (int64_t index = 0; index < data->size(); ++index) data->Read(index, values);
  }
}

Seeds PackedSeeds() {
  const auto filled_with = [](float value) {
    return LoadIntoMemory<float>({2, 1, 3}, {1, 0, 1},
                                 [=](std::span<float> all) { std::ranges::fill(all, value); });
  };
  DataSplits data{.train = filled_with(1), .test = filled_with(-2), .notes = {"a note"}};
  for (const char* name : {"cat", "dog"}) data.schema.add_class_names(name);
  WritePackedFile(Scratch() / "packed", data, {});
  Seeds seeds;
  for (const char options : {'\0', '\1', '\3', '\5'})
    seeds.push_back(options + Contents(Scratch() / "packed"));
  return seeds;
}

const bool kPackedAdded = AddFuzzTarget("packed", {ReadPacked, PackedSeeds});

}  // namespace
}  // namespace gradwire
