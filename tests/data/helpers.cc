#include "tests/data/helpers.h"

#include <bit>
#include <cstdlib>
#include <utility>

#include <glog/logging.h>
#include <zlib.h>

#include "tests/support/idx_files.h"

namespace gradwire {
namespace {

const ScopedVariable kNoPublicUrls("GRADWIRE_DATA_MIRROR", "file:///dev/null");
const ScopedVariable kNoProxy("no_proxy", "*");

// An element's bits, and how many bytes of them count.
std::pair<uint64_t, int> EncodeElement(int type, double value) {
  if (type == 0x0e) return {std::bit_cast<uint64_t>(value), 8};
  if (type == 0x0d) return {std::bit_cast<uint32_t>(static_cast<float>(value)), 4};
  return {static_cast<int64_t>(value), type == 0x0c ? 4 : type == 0x0b ? 2 : 1};
}

}  // namespace

std::string Gzipped(std::string_view bytes) {
  z_stream stream{};
  CHECK_EQ(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY), Z_OK);
  std::string input(bytes);
  std::string packed(deflateBound(&stream, input.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(input.data());
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  CHECK_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string IdxBytes(int type, const std::vector<uint32_t>& sizes,
                     const std::vector<double>& values) {
  std::string bytes = IdxHeader(type, sizes);
  for (const double value : values) {
    auto [bits, count] = EncodeElement(type, value);
    while (count-- > 0) bytes += static_cast<char>(bits >> (8 * count));
  }
  return bytes;
}

std::vector<float> ValuesOf(const Dataset& dataset, int64_t index) {
  std::vector<float> values(dataset.shape().size());
  dataset.Read(index, values);
  return values;
}

int32_t LabelOf(const Dataset& dataset, int64_t index) {
  std::vector<float> values(dataset.shape().size());
  return dataset.Read(index, values);
}

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  PCHECK((value != nullptr ? setenv(name, value, 1) : unsetenv(name)) == 0);
}

ScopedVariable::~ScopedVariable() {
  PCHECK((before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_)) == 0);
}

}  // namespace gradwire
