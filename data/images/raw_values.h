// Arrays as NumPy's tobytes() writes them: little-endian, and with no trace of their type.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "data/images/stored_image.h"

namespace gradwire {

struct ValueType {
  std::string_view name;  // as --value_type has it
  int tensorflow_code;
  size_t bytes;
  bool is_float;
  double (*read)(const char* bytes);
};

std::span<const ValueType> ValueTypes();
// Null if there is none of that name.
const ValueType* ValueTypeNamed(std::string_view name);

// Whether nearly all nonzero values in `sample` have a plausible magnitude as this type. Values of
// another type mostly come out huge, tiny or NaN.
bool ReadsAs(const ValueType& type, std::string_view sample);

// Integers become pixels, with white at 255, or at 65535 for 16 bits. Floats stay as they are.
StoredImage RawImage(const ValueType& type, ImageShape shape, std::string bytes);

}  // namespace gradwire
