// TFRecord files as they are, and as parts that get the right checksums.
#include "common/files/tfrecord.h"
#include "tests/fuzz/image_data.h"

namespace gradwire {
namespace {

void ReadRecordFile(std::string_view input) {
  ReadFoundImages(input, "a.tfrecord", FindTfRecordData);
}

std::string WithPartsFramed(std::string_view input) {
  std::string file(1, static_cast<char>(TakeByte(input)));
  while (!input.empty()) file += FramedRecord(TakePart(input));
  return file;
}

void ReadExampleParts(std::string_view input) { ReadRecordFile(WithPartsFramed(input)); }

Seeds ExampleSeeds() {
  const auto seed = [](NamedFeatures features) {
    std::string parts = "\1";
    features.emplace_back("label", OneNumber(0));
    parts += AsPart(ExampleOf(features));
    features.back().second = OneNumber(1);
    return parts + AsPart(ExampleOf(features));
  };
  return {seed({{"image/encoded", PngOf({1, 1, 3}, "abc")}}),
          seed({{"image_raw", "abcdef"}, {"height", OneNumber(1)}, {"width", OneNumber(2)}}),
          seed({{"image", std::vector<int64_t>{1, 2, 3, 4}}}),
          seed({{"mass", std::vector<float>{1, 2}}, {"island", "Dream"}})};
}

Seeds RecordFileSeeds() {
  Seeds seeds = ExampleSeeds();
  for (std::string& seed : seeds) seed = WithPartsFramed(seed);
  for (const char* packing : {"zlib", "xz", "bzip2", "zstd"}) {
    seeds.push_back('\0' + PackedWith(packing, seeds[0].substr(1)));
  }
  return seeds;
}

const bool kRecordFileAdded = AddFuzzTarget("tfrecord", {ReadRecordFile, RecordFileSeeds});
const bool kExampleAdded = AddFuzzTarget("tf_example", {ReadExampleParts, ExampleSeeds});

}  // namespace
}  // namespace gradwire
