// Writers of the image formats, for tests and for the fuzz targets' seeds.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "common/tensors/batch.h"

namespace gradwire {

// (H, W, C) bytes that follow from `seed`.
std::string SomePixels(ImageShape shape, uint64_t seed);
// Reorders (H, W, C) values to (C, H, W).
std::string AsPlanes(const std::string& pixels, int channels);

// Two or four channels end in alpha. With 16 `bits`, `samples` are big-endian. With a `palette` of
// RGB triples, they are indices.
std::string PngOf(ImageShape shape, const std::string& samples, int bits = 8,
                  bool interlaced = false, const std::string& palette = "");
// Four channels are CMYK.
std::string JpegOf(ImageShape shape, std::string samples, bool progressive = false);

using FeatureValues = std::variant<std::string, std::vector<int64_t>, std::vector<float>>;
using NamedFeatures = std::vector<std::pair<std::string, FeatureValues>>;
inline FeatureValues OneNumber(int64_t number) { return std::vector<int64_t>{number}; }
// Returns a serialized example, without TFRecord's framing.
std::string ExampleOf(const NamedFeatures& features);

std::string RawDatum(ImageShape shape, const std::string& pixels, int label);
// Writes a database with LMDB's own library, under the keys 00000000 and up. Returns `folder`.
std::filesystem::path WriteLmdb(const std::filesystem::path& folder,
                                const std::vector<std::string>& values);

struct ArchivedFile {
  std::string name;
  std::string bytes;
  bool is_link = false;  // to `bytes`
};
// `format` and `filter` are libarchive's names, such as "pax", "zip" or "raw", and "xz".
std::string ArchiveOf(const std::vector<ArchivedFile>& files, const char* format,
                      const char* filter = nullptr);
// "zlib", or one of libarchive's filters.
std::string PackedWith(const std::string& packing, const std::string& bytes);

}  // namespace gradwire
