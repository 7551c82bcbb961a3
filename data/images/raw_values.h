// Arrays as NumPy's tobytes() writes them: little-endian, and with no trace of their type.
#pragma once

#include <cstdint>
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

// Whether nearly all values in `sample` that are not 0 have a size that data has. Those of another
// type, read as this one, are mostly vast, minute or no number.
bool ReadsAs(const ValueType& type, std::string_view sample);

// Whole numbers are pixels, with white at 255, or at 65535 in 16 bits. Floats stay as they are.
StoredImage RawImage(const ValueType& type, ImageShape shape, std::string bytes);

}  // namespace gradwire
