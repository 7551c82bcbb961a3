// The IDX format: two zero bytes, the element type and the number of dimensions; each dimension's
// size in four bytes; then the elements, row-major. All is big-endian.
#pragma once

#include <filesystem>
#include <memory>

#include "data/core/dataset.h"

namespace gradwire {

// Reads N x F, N x H x W or N x H x W x C examples and their N labels, gzipped or not. A vector of
// F values gets the shape (1, 1, F). Of QMNIST's N x 8 labels, the first column is the class.
// Throws an Error that names the file at fault.
std::shared_ptr<const Dataset> ReadIdx(const std::filesystem::path& images,
                                       const std::filesystem::path& labels);

// Reads examples that have no labels file. Each gets the label 0.
std::shared_ptr<const Dataset> ReadIdxWithoutLabels(const std::filesystem::path& images);

// Whether the file's content starts as IDX does. Throws an Error if it is unreadable.
bool StartsLikeIdx(const std::filesystem::path& path);

}  // namespace gradwire
