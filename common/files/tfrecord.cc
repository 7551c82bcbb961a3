#include "common/files/tfrecord.h"

#include <array>
#include <bit>

namespace gradwire {
namespace {

constexpr std::array<uint32_t, 256> kCrcOfByte = [] {
  constexpr uint32_t kCastagnoli = 0x82f63b78;  // the polynomial, lowest power first
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * kCastagnoli;
    table[byte] = crc;
  }
  return table;
}();

template <typename Integer>
void AppendLittleEndian(Integer value, std::string& bytes) {
  for (size_t i = 0; i < sizeof value; ++i) bytes += static_cast<char>(value >> 8 * i);
}

}  // namespace

uint32_t MaskedCrc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) crc = crc >> 8 ^ kCrcOfByte[(crc ^ byte) & 0xff];
  return std::rotr(~crc, 15) + 0xa282ead8;
}

std::string FramedRecord(std::string_view record) {
  std::string framed;
  AppendLittleEndian<uint64_t>(record.size(), framed);
  AppendLittleEndian(MaskedCrc32c(framed), framed);
  framed += record;
  AppendLittleEndian(MaskedCrc32c(record), framed);
  return framed;
}

std::optional<uint64_t> FramedLength(std::string_view bytes) {
  uint64_t length = 0;
  if (bytes.size() < kRecordHeaderBytes ||
      !IsIntactRecord(bytes.substr(0, sizeof length), bytes.substr(sizeof length, 4))) {
    return std::nullopt;
  }
  for (size_t i = sizeof length; i-- > 0;) length = length << 8 | static_cast<uint8_t>(bytes[i]);
  return length;
}

bool IsIntactRecord(std::string_view record, std::string_view footer) {
  std::string checksum;
  AppendLittleEndian(MaskedCrc32c(record), checksum);
  return footer == checksum;
}

}  // namespace gradwire
