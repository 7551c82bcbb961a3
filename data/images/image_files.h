// JPEG and PNG files, whatever their names.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "data/core/dataset.h"
#include "data/core/reading.h"

namespace gradwire {

// For messages: "image 'a.png'".
std::string ImageFileName(const std::filesystem::path& path);

// Throws an Error if the file is unreadable.
bool StartsLikeImage(const std::filesystem::path& path);

enum class FileKind : uint8_t {
  kImage,         // a JPEG or PNG by its content, or by its name so that a broken one is reported
  kForeignImage,  // named as an image of another format, such as a GIF
  kOther,
};
FileKind KindOfFile(const std::filesystem::path& path);

// Makes an example of each file, with these labels; with `skip_bad`, bad files are left out. The
// images get the schema's shape, or settle it. Throws an Error, also if no image is left.
std::shared_ptr<const Dataset> OpenImageFiles(std::vector<std::filesystem::path> files,
                                              std::vector<int32_t> labels, Reading& reading);

// Does the same for files named relative to `folder`. Strings take far less memory than paths.
std::shared_ptr<const Dataset> OpenImagesIn(const std::filesystem::path& folder,
                                            std::vector<std::string> names,
                                            std::vector<int32_t> labels, Reading& reading);

}  // namespace gradwire
