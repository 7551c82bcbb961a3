// Datasets that are held in memory, for any format's reader to fill.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "data/core/dataset.h"

namespace gradwire {

// Divides by 255, with the same bits as a dataset from LoadIntoMemory().
void PixelsToFloats(std::span<const uint8_t> pixels, float* values);

// Makes a dataset with one example for each of `labels`, which are not negative. `fill` is called
// for one block of whole examples after another, so memory grows only as real data arrives. `Value`
// is float, or uint8_t or int8_t for pixels, which are divided by 255 as they are read.
template <typename Value>
std::shared_ptr<const Dataset> LoadIntoMemory(ImageShape shape, std::vector<int32_t> labels,
                                              const std::function<void(std::span<Value>)>& fill);

// The error that a reader makes of a std::bad_alloc. `name` is its file's, for messages.
Error TooLargeForMemory(const std::string& name);

}  // namespace gradwire
