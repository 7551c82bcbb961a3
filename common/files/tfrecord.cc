#include "common/files/tfrecord.h"

#include <bit>

#include <isa-l/crc.h>

namespace gradwire {
namespace {

template <typename Integer>
void AppendLittleEndian(Integer value, std::string& bytes) {
  for (size_t i = 0; i < sizeof value; ++i) bytes += static_cast<char>(value >> 8 * i);
}

}  // namespace

uint32_t MaskedCrc32c(std::string_view bytes) {
  // ISA-L only reads the buffer, although it does not declare it const.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  const uint32_t crc = crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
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
