#include "data/images/raw_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include <fmt/core.h>

namespace gradwire {
namespace {

template <typename Number>
double NumberAt(const char* bytes) {
  Number number{};
  std::memcpy(&number, bytes, sizeof number);
  return static_cast<double>(number);
}

constexpr ValueType kValueTypes[] = {
    {"uint8", 4, 1, false, NumberAt<uint8_t>}, {"uint16", 17, 2, false, NumberAt<uint16_t>},
    {"int32", 3, 4, false, NumberAt<int32_t>}, {"int64", 9, 8, false, NumberAt<int64_t>},
    {"float32", 1, 4, true, NumberAt<float>},  {"float64", 2, 8, true, NumberAt<double>}};

}  // namespace

std::span<const ValueType> ValueTypes() { return kValueTypes; }

const ValueType* ValueTypeNamed(std::string_view name) {
  const ValueType* type = std::ranges::find(kValueTypes, name, &ValueType::name);
  return type == std::end(kValueTypes) ? nullptr : type;
}

bool ReadsAs(const ValueType& type, std::string_view sample) {
  const double most = type.is_float ? 1e9 : 65535;
  int64_t not_zero = 0;
  int64_t sensible = 0;
  for (size_t at = 0; at + type.bytes <= sample.size(); at += type.bytes) {
    const double size = std::abs(type.read(&sample[at]));
    not_zero += size != 0 ? 1 : 0;
    sensible += size > 1e-12 && size <= most ? 1 : 0;
  }
  return not_zero > 0 && 100 * sensible >= 95 * not_zero;
}

StoredImage RawImage(const ValueType& type, ImageShape shape, std::string bytes) {
  if (bytes.size() % type.bytes != 0)
    throw BadExample(fmt::format("has {} bytes, which are no {} values", bytes.size(), type.name));
  if (type.bytes <= 2)
    return {type.bytes == 1 ? StoredImage::kPixels : StoredImage::kWidePixels, shape,
            std::move(bytes)};
  StoredImage image{StoredImage::kFloats, shape};
  for (size_t at = 0; at < bytes.size(); at += type.bytes) {
    const float value = static_cast<float>(type.read(&bytes[at])) / (type.is_float ? 1.0F : 255.0F);
    image.bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  return image;
}

}  // namespace gradwire
