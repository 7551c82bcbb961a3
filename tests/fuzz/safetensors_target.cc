// A weights file.
#include <fmt/core.h>

#include "common/files/safetensors.h"
#include "tests/fuzz/target.h"

namespace gradwire {
namespace {

void ReadWeightsFile(const std::string& bytes) {
  const std::vector<TensorSpec> tensors = {{"weight", {2, 2}}, {"bias", {2}}};
  std::vector<float> weights(TotalSize(tensors));
  ReadSafetensors(Scratch().Write("weights", bytes), tensors, weights);
}

// An input is a byte, and then the file if that is odd. Otherwise there follow a part for the
// values and the header, which is given its length.
void ReadWeights(std::string_view input) {
  if (TakeByte(input) % 2 == 1) return ReadWeightsFile(std::string(input));
  const std::string_view values = TakePart(input);
  ReadWeightsFile(AsPart(input).insert(2, 6, '\0').append(values));
}

Seeds WeightsSeeds() {
  Seeds seeds;
  for (const auto& [type, size] : {std::pair{"F16", 2}, {"BF16", 2}, {"F32", 4}, {"F64", 8}}) {
    const std::string header = fmt::format(
        R"({{"__metadata__":{{"format":"pt"}},"weight":{{"dtype":"{0}","shape":[2,2],"data_offsets":[0,{1}]}},)"
        R"("bias":{{"dtype":"{0}","shape":[2],"data_offsets":[{1},{2}]}}}})",
        type, 4 * size, 6 * size);
    const std::string values(6 * size, '<');
    seeds.push_back(('\0' + AsPart(values)).append(header));
    seeds.push_back('\1' + AsPart(header).insert(2, 6, '\0').append(values));
  }
  return seeds;
}

const bool kSafetensorsAdded = AddFuzzTarget("safetensors", {ReadWeights, WeightsSeeds});

}  // namespace
}  // namespace gradwire
