// JSON that keeps its keys in insertion order. Include it only in .cc files: it is slow to compile.
#pragma once

#include <string>

#include <nlohmann/json.hpp>

namespace gradwire {

using Json = nlohmann::ordered_json;

// On one line, unless `indent` is given. Bytes that are not UTF-8, as in a path, are replaced.
inline std::string JsonText(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace gradwire
