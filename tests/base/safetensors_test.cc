#include "common/files/safetensors.h"

#include <cmath>
#include <numeric>

#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace gradwire {
namespace {

template <typename Number>
std::string LittleEndian(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

std::string WithHeader(const std::string& header, const std::string& data) {
  return LittleEndian<uint64_t>({header.size()}) + header + data;
}

class Safetensors : public testing::Test {
 protected:
  std::vector<float> Read(const std::string& bytes) {
    std::vector<float> weights(TotalSize(tensors));
    ReadSafetensors(folder.Write("in", bytes), tensors, weights);
    return weights;
  }
  std::string Written(const std::vector<float>& weights) {
    WriteSafetensors(folder / "out", tensors, weights);
    return Contents(folder / "out");
  }
  // A file with a good "weight" in its first 24 bytes and the given entry for "bias".
  static std::string WithBias(const std::string& entry,
                              const std::string& data = std::string(8, '\0')) {
    return WithHeader(
        R"({"weight":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},"bias":)" + entry + "}",
        std::string(24, '\0') + data);
  }
  void ExpectRefused(const std::string& bytes, const std::string& words) {
    EXPECT_THAT([&] { Read(bytes); }, FailsWith(kExitBadInput, words));
  }

  TempFolder folder;
  std::vector<TensorSpec> tensors = {{"weight", {2, 3}}, {"bias", {2}}};
  const std::vector<float> eight = {1, 2, 3, 4, 5, 6, 7, 8};
};

TEST_F(Safetensors, AreWrittenWithAPaddedHeader) {
  std::string header = R"({"__metadata__":{"format":"pt"},)"
                       R"("bias":{"data_offsets":[24,32],"dtype":"F32","shape":[2]},)"
                       R"("weight":{"data_offsets":[0,24],"dtype":"F32","shape":[2,3]}})";
  while (header.size() % 8 != 0) header += ' ';
  EXPECT_EQ(Written(eight), WithHeader(header, LittleEndian(eight)));
}

TEST_F(Safetensors, ReadBackExactly) {
  tensors = {{"large", {101, 3, 99}}, {"scalar", {}}, {"empty", {0, 4}}, {"last", {5}}};
  std::vector<float> weights(TotalSize(tensors));
  std::iota(weights.begin(), weights.end(), -0.125F);
  EXPECT_EQ(Read(Written(weights)), weights);
}

TEST_F(Safetensors, AreReadInHalfPrecisionAndAnyOrder) {
  const std::string header = R"({"__metadata__":{"a":"b"},)"
                             R"("bias":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]},)"
                             R"("weight":{"dtype":"F16","shape":[2,3],"data_offsets":[4,16]}})";
  const std::string data =
      LittleEndian<uint16_t>({0xc040, 0x7180, 0x3e00, 0xc000, 0x0001, 0x7bff, 0x0000, 0x3400});
  EXPECT_THAT(Read(WithHeader(header, data)),
              testing::ElementsAre(1.5, -2, 0x1p-24, 65504, 0, 0.25, -3, 0x1p100));
}

TEST_F(Safetensors, AreReadInDoublePrecision) {
  const std::string entry = R"({"dtype":"F64","shape":[2],"data_offsets":[24,40]})";
  EXPECT_EQ(Read(WithBias(entry, LittleEndian<double>({0, 0.1}))).back(), 0.1F);
  ExpectRefused(WithBias(entry, LittleEndian<double>({0, 1e300})), "NaN or infinity");
}

TEST_F(Safetensors, AreRefusedWithNonFiniteValues) {
  ExpectRefused(Written({1, 2, 3, 4, 5, 6, 7, NAN}), "tensor 'bias' in weights file");
  ExpectRefused(WithBias(R"({"dtype":"F16","shape":[2],"data_offsets":[24,28]})",
                         LittleEndian<uint16_t>({0, 0x7c00})),
                "NaN or infinity");
}

TEST_F(Safetensors, OfAnotherModelAreRefused) {
  const std::string bytes = Written(eight);
  tensors = {{"weight", {3, 2}}, {"bias", {2}}};
  ExpectRefused(bytes, "'weight' has shape [2, 3] instead of [3, 2]");
  tensors = {{"weight", {2, 3}}};
  ExpectRefused(bytes, "extra tensor 'bias'");
  tensors = {{"features.0.weight", {2, 3}}};
  ExpectRefused(bytes, "no tensor 'features.0.weight'");
}

TEST_F(Safetensors, AreRefusedWhenCutShortOrExtended) {
  const std::string bytes = Written(eight);
  for (size_t size = 0; size < bytes.size(); ++size) {
    ExpectRefused(bytes.substr(0, size), size <= 8 ? "not a safetensors file" : "cut short");
  }
  ExpectRefused(bytes + "x", "extra bytes");
}

TEST_F(Safetensors, AreRefusedWithHostileOffsets) {
  for (const std::string offsets :
       {"[16,24]", "[32,40]", "[32,24]", "[24,28]", "[-8,0]", "[24.0,32.0]", "[24]", "[24,32,40]",
        "\"24\"", "[18446744073709551607,18446744073709551615]", "[18446744073709551612,4]"}) {
    SCOPED_TRACE(offsets);
    ExpectRefused(WithBias(R"({"dtype":"F32","shape":[2],"data_offsets":)" + offsets + "}"),
                  "is damaged");
  }
}

TEST_F(Safetensors, AreRefusedWithAMalformedHeader) {
  ExpectRefused("PK\3\4 a zip archive, as torch.save writes", "not a safetensors file");
  ExpectRefused(LittleEndian<uint64_t>({~uint64_t{0}}) + "{}", "not a safetensors file");
  ExpectRefused(WithHeader("{\"weight\":", ""), "not valid JSON");
  ExpectRefused(WithBias("7"), "no valid shape");
  ExpectRefused(WithBias(std::string(50'000, '[') + std::string(50'000, ']')), "no valid shape");
  ExpectRefused(WithBias(R"({"dtype":"I\n32","shape":[2],"data_offsets":[24,32]})"), "type I?32");
}

}  // namespace
}  // namespace gradwire
