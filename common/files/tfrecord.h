// TFRecord's framing, which data files and TensorBoard's event files use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gradwire {

// CRC-32C, rotated and offset as TensorFlow stores it.
uint32_t MaskedCrc32c(std::string_view bytes);

// Returns the record as it is stored: its length, the length's checksum, the record, and its
// checksum.
std::string FramedRecord(std::string_view record);

inline constexpr size_t kRecordHeaderBytes = 12;
inline constexpr size_t kRecordFooterBytes = 4;

// Returns the length in the header that starts `bytes`, or nothing if that is short or damaged.
std::optional<uint64_t> FramedLength(std::string_view bytes);

// Whether `footer` is the checksum of `record`.
bool IsIntactRecord(std::string_view record, std::string_view footer);

}  // namespace gradwire
