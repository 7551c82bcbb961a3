// IDX files: a part for the labels, and then the images. The seeds of one target are gzipped.
#include <zlib.h>

#include <glog/logging.h>

#include "data/idx/idx_reader.h"
#include "tests/fuzz/target.h"

namespace gradwire {
namespace {

void ReadIdxFiles(std::string_view input) {
  const auto labels = Scratch().Write("labels", TakePart(input));
  const auto images = Scratch().Write("images", input);
  StartsLikeIdx(images);
  const auto data = ReadIdx(images, labels);
  std::vector<float> values(data->shape().size());
  for (const int64_t index : {int64_t{0}, data->size() - 1}) {
    const int label = data->Read(index, values);
    CHECK(label >= 0 && label < data->classes());
  }
}

// Returns an IDX file whose values are all zero.
std::string IdxFile(char type, size_t element_bytes, std::initializer_list<char> sizes) {
  std::string file = {0, 0, type, static_cast<char>(sizes.size())};
  for (const char size : sizes) {
    file += {0, 0, 0, size};
    element_bytes *= size;
  }
  return file.append(element_bytes, '\0');
}

std::string Gzipped(const std::string& bytes) {
  const auto path = Scratch() / "seed.gz";
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return Contents(path);
}

template <bool kGzip>
Seeds IdxSeeds() {
  const auto seed = [](const std::string& labels, const std::string& images) {
    return kGzip ? AsPart(Gzipped(labels)) + Gzipped(images) : AsPart(labels) + images;
  };
  return {seed(IdxFile(0x08, 1, {2}), IdxFile(0x08, 1, {2, 3, 3})),
          seed(IdxFile(0x0c, 4, {2}), IdxFile(0x0d, 4, {2, 2})),
          seed(IdxFile(0x0b, 2, {1}), IdxFile(0x0e, 8, {1, 1, 2, 3}))};
}

const bool kIdxAdded = AddFuzzTarget("idx", {ReadIdxFiles, IdxSeeds<false>});
const bool kIdxGzipAdded = AddFuzzTarget("idx_gzip", {ReadIdxFiles, IdxSeeds<true>});

}  // namespace
}  // namespace gradwire
