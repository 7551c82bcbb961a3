// What the data tests share. Linking this also points every download at an empty local mirror, so
// no test can reach a public URL.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/core/dataset.h"

namespace gradwire {

std::string Gzipped(std::string_view bytes);

// A whole IDX file of any element type.
std::string IdxBytes(int type, const std::vector<uint32_t>& sizes,
                     const std::vector<double>& values);

std::vector<float> ValuesOf(const Dataset& dataset, int64_t index);
int32_t LabelOf(const Dataset& dataset, int64_t index);

// Sets an environment variable for a scope, or unsets it for a null `value`.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace gradwire
