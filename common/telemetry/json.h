// What the run directory's JSON files have in common. For .cc files only, as it is slow to compile.
#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include "common/telemetry/diagnoses.h"

namespace gradwire {

using Json = nlohmann::ordered_json;

// On one line, unless `indent` is given. Bytes that are not UTF-8, as in a path, are replaced.
inline std::string JsonText(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// NOLINTNEXTLINE(readability-identifier-naming): the library looks for this name
inline void to_json(Json& json, const Diagnosis& diagnosis) {
  json = {{"kind", diagnosis.kind},
          {"step", diagnosis.step},
          {"evidence", diagnosis.evidence},
          {"advice", diagnosis.advice}};
}

}  // namespace gradwire
