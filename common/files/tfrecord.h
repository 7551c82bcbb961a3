// TFRecord's framing, which TensorBoard's event files use.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gradwire {

// CRC-32C, rotated and offset as TensorFlow stores it.
uint32_t MaskedCrc32c(std::string_view bytes);

// The record's length and that length's checksum, the record, and its checksum.
std::string FramedRecord(std::string_view record);

}  // namespace gradwire
