#include "data/images/image_files.h"

#include <algorithm>
#include <climits>
#include <utility>

#include <glog/logging.h>

#include "common/base/text.h"
#include "data/core/data_limits.h"
#include "data/core/split_names.h"
#include "data/core/unpacked_file.h"
#include "data/images/image_set.h"

namespace gradwire {
namespace {

StoredImage LoadImageFile(const std::filesystem::path& path) {
  UnpackedFile file(path);
  const bool too_large = !file.is_packed() && file.size_bound() > kMaxRecordBytes;
  StoredImage image;
  if (!too_large) image.bytes = file.ReadUpTo(std::min(file.size_bound(), kMaxRecordBytes + 1));
  if (too_large || image.bytes.size() > kMaxRecordBytes) {
    throw BadExample(fmt::format("is over the limit of {} MiB", kMaxRecordBytes >> 20));
  }
  return image;
}

}  // namespace

std::string ImageFileName(const std::filesystem::path& path) {
  return fmt::format("image '{}'", Printable(path.string(), PATH_MAX));
}

bool StartsLikeImage(const std::filesystem::path& path) {
  return HasImageMagic(UnpackedFile(path).ReadUpTo(kImageMagicBytes));
}

FileKind KindOfFile(const std::filesystem::path& path) {
  const std::string name = LowerCaseName(path);
  const auto ends_in = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view end) { return name.ends_with(end); });
  };
  if (ends_in({".jpg", ".jpeg", ".png"})) return FileKind::kImage;
  try {
    if (IsRegularFile(path) && StartsLikeImage(path)) return FileKind::kImage;
  } catch (const Error&) {
    return FileKind::kOther;
  }
  return ends_in({".gif", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".avif", ".ppm", ".pgm"})
             ? FileKind::kForeignImage
             : FileKind::kOther;
}

std::shared_ptr<const Dataset> OpenImageFiles(std::vector<std::filesystem::path> files,
                                              std::vector<int32_t> labels, Reading& reading) {
  return OpenImagesIn({}, {files.begin(), files.end()}, std::move(labels), reading);
}

std::shared_ptr<const Dataset> OpenImagesIn(const std::filesystem::path& folder,
                                            std::vector<std::string> names,
                                            std::vector<int32_t> labels, Reading& reading) {
  CHECK(!names.empty() && names.size() == labels.size());
  const auto path_of = [folder, names = std::make_shared<const std::vector<std::string>>(std::move(
                                    names))](uint64_t index) { return folder / (*names)[index]; };
  const auto name_of = [path_of](uint64_t index) { return ImageFileName(path_of(index)); };
  const auto load = [path_of](uint64_t index) { return LoadImageFile(path_of(index)); };
  ImageSetBuilder images({name_of, load}, reading);
  size_t good = 0;
  for (size_t i = 0; i < labels.size(); ++i) {
    try {
      images.Add(i, load(i));
      labels[good++] = labels[i];
    } catch (const BadExample& bad) {
      reading.OnBad(BadExampleError(name_of(i), bad));
    }
  }
  if (good == 0) {
    throw InputError("{} is bad, and so is every other; give JPEG or PNG files", name_of(0));
  }
  labels.resize(good);
  if (!reading.schema.has_format()) reading.schema.set_format("images");
  return std::move(images).Finish(std::move(labels));
}

}  // namespace gradwire
