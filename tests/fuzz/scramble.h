// Changing bytes seldom turns one Protobuf message into another, let alone one with extreme values.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include <glog/logging.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

namespace gradwire {

// Small, or next to a power of two, of either sign.
inline int64_t AwkwardInteger(std::mt19937_64& random) {
  constexpr std::array kBits = {0, 1, 2, 3, 20, 31, 32, 62, 63, 63};
  uint64_t value = uint64_t{1} << kBits[random() % kBits.size()];
  value -= random() % 2;
  return static_cast<int64_t>(random() % 4 == 0 ? -value : value);
}

inline double AwkwardReal(std::mt19937_64& random) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array kValues = {0.0,
                                  0.5,
                                  3.0,
                                  9e12,
                                  1e30,
                                  Limits::denorm_min(),
                                  Limits::max(),
                                  Limits::infinity(),
                                  Limits::quiet_NaN()};
  const double value = kValues[random() % kValues.size()];
  return random() % 4 == 0 ? -value : value;
}

inline std::string AwkwardText(std::mt19937_64& random) {
  constexpr std::array kTexts = {"", "a.weight", "\"\\\n{}%s", "..", "\xc3\xa9"};
  const std::string text = kTexts[random() % kTexts.size()];
  return random() % 4 == 0 ? std::string(199, '\0') + text : text;
}

// Sets, adds to or clears one field, at any depth. It favours those that are there already.
inline void Scramble(google::protobuf::Message& message, std::mt19937_64& random) {
  using Field = google::protobuf::FieldDescriptor;
  const auto& type = *message.GetDescriptor();
  const auto& access = *message.GetReflection();
  if (type.field_count() == 0) return;
  std::vector<const Field*> present;
  access.ListFields(message, &present);
  // Most fields lie further down.
  for (const Field* field : std::vector(present)) {
    if (field->message_type() != nullptr) present.insert(present.end(), 4, field);
  }
  const Field* field = !present.empty() && random() % 5 > 0
                           ? present[random() % present.size()]
                           : type.field(static_cast<int>(random() % type.field_count()));
  if (random() % 16 == 0) return access.ClearField(&message, field);

  const int size = field->is_repeated() ? access.FieldSize(message, field) : 0;
  const int index = static_cast<int>(random() % (size + 1));
  using Access = google::protobuf::Reflection;
  const auto put = [&](auto set, auto set_repeated, auto add, auto value) {
    if (!field->is_repeated()) return (access.*set)(&message, field, value);
    if (index < size) return (access.*set_repeated)(&message, field, index, value);
    (access.*add)(&message, field, value);
  };
  const int64_t integer = AwkwardInteger(random);
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      return put(&Access::SetInt32, &Access::SetRepeatedInt32, &Access::AddInt32, integer);
    case Field::CPPTYPE_INT64:
      return put(&Access::SetInt64, &Access::SetRepeatedInt64, &Access::AddInt64, integer);
    case Field::CPPTYPE_UINT32:
      return put(&Access::SetUInt32, &Access::SetRepeatedUInt32, &Access::AddUInt32, integer);
    case Field::CPPTYPE_UINT64:
      return put(&Access::SetUInt64, &Access::SetRepeatedUInt64, &Access::AddUInt64, integer);
    case Field::CPPTYPE_ENUM:
      return put(&Access::SetEnumValue, &Access::SetRepeatedEnumValue, &Access::AddEnumValue,
                 integer);
    case Field::CPPTYPE_BOOL:
      return put(&Access::SetBool, &Access::SetRepeatedBool, &Access::AddBool, integer % 2 != 0);
    case Field::CPPTYPE_FLOAT:
      return put(&Access::SetFloat, &Access::SetRepeatedFloat, &Access::AddFloat,
                 AwkwardReal(random));
    case Field::CPPTYPE_DOUBLE:
      return put(&Access::SetDouble, &Access::SetRepeatedDouble, &Access::AddDouble,
                 AwkwardReal(random));
    case Field::CPPTYPE_STRING:
      if (field->is_repeated()) return access.AddString(&message, field, AwkwardText(random));
      return access.SetString(&message, field, AwkwardText(random));
    case Field::CPPTYPE_MESSAGE:
      return Scramble(!field->is_repeated() ? *access.MutableMessage(&message, field)
                      : index < size        ? *access.MutableRepeatedMessage(&message, field, index)
                                            : *access.AddMessage(&message, field),
                      random);
  }
}

// A message from its text form, which must be right.
template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

}  // namespace gradwire
