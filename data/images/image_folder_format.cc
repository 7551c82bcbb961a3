// A subfolder for each class, with images at any depth; or train/ and test/ folders of those.
#include <algorithm>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "data/class_labels.h"
#include "data/data_format.h"
#include "data/images/image_files.h"
#include "data/images/image_set.h"
#include "data/split_names.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;

// A file with an image's name counts whatever it holds, so that a broken one, or one in a format
// that is not read, is reported and not passed over.
bool CountsAsImage(const fs::path& file) {
  static constexpr std::string_view kEndings[] = {".jpg",  ".jpeg", ".png",  ".gif", ".bmp", ".tif",
                                                  ".tiff", ".webp", ".heic", ".ppm", ".pgm"};
  const std::string name = LowerCaseName(file);
  if (std::ranges::any_of(kEndings, [&](std::string_view end) { return name.ends_with(end); })) {
    return true;
  }
  try {
    return IsRegularFile(file) && StartsLikeImage(file);
  } catch (const Error&) {
    return false;
  }
}

// Until `visit` returns false. Links to folders are not followed, as they may form a loop.
std::error_code VisitFilesUnder(const fs::path& folder, int max_depth,
                                const std::function<bool(const fs::path&)>& visit) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error);
       !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    const bool hidden = IsHiddenName(entry->path().filename().native());
    if (hidden || entry.depth() >= max_depth) entry.disable_recursion_pending();
    std::error_code ignored;
    if (!hidden && !entry->is_directory(ignored) && !visit(entry->path())) break;
  }
  return error;
}

constexpr int kDeepestImages = 32;

bool HoldsImages(const fs::path& folder, int max_depth = kDeepestImages) {
  int looks_left = 1000;  // the folder may be anything, and vast
  bool found = false;
  VisitFilesUnder(folder, max_depth, [&](const fs::path& file) {
    found = CountsAsImage(file);
    return !found && --looks_left > 0;
  });
  return found;
}

std::vector<fs::path> SubfoldersOf(const fs::path& folder) {
  std::vector<fs::path> subfolders;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!IsHiddenName(entry->path().filename().native()) && IsFolder(*entry)) {
      subfolders.push_back(*entry);
    }
  }
  std::ranges::sort(subfolders);
  return subfolders;
}

std::vector<fs::path> SubfoldersWithImages(const fs::path& folder) {
  std::vector<fs::path> subfolders = SubfoldersOf(folder);
  std::erase_if(subfolders, [](const fs::path& subfolder) { return !HoldsImages(subfolder); });
  return subfolders;
}

class ImageListing {
 public:
  ImageListing(fs::path root, Reading& reading) : root_(std::move(root)), reading_(reading) {}

  // In the order of their names' bytes, and named from the root.
  std::vector<std::string> ImagesUnder(const fs::path& folder, int max_depth) {
    std::vector<std::string> names;
    const size_t root_length = (root_ / "").native().size();
    const std::error_code error = VisitFilesUnder(folder, max_depth, [&](const fs::path& file) {
      if (CountsAsImage(file)) {
        names.push_back(file.native().substr(root_length));
      } else {
        ++other_files_;
      }
      return true;
    });
    if (error) {
      throw InputError("cannot list data folder '{}': {}; check its path and permissions",
                       folder.string(), ErrnoText(error.value()));
    }
    std::ranges::sort(names);
    return names;
  }

  void NoteLeftOut(int64_t count, std::string_view noun, std::string_view why) {
    if (count == 0) return;
    reading_.notes.push_back(
        fmt::format("Not used in '{}': {} {}", root_.string(), Counted(count, noun), why));
  }

  int64_t other_files() const { return other_files_; }

 private:
  fs::path root_;
  Reading& reading_;
  int64_t other_files_ = 0;
};

std::shared_ptr<const Dataset> ReadClassFolders(const fs::path& root, Reading& reading) {
  RefuseLabelFlag(reading, "an image folder");
  ImageListing listing(root, reading);
  ClassLabels classes(reading);
  std::vector<std::string> names;
  std::vector<int32_t> labels;
  int64_t empty_folders = 0;
  for (const fs::path& folder : SubfoldersOf(root)) {
    std::vector<std::string> images = listing.ImagesUnder(folder, kDeepestImages);
    empty_folders += images.empty() ? 1 : 0;
    for (std::string& name : images) {
      try {
        labels.push_back(reading.needs_labels ? classes.OfName(folder.filename().native()) : 0);
        names.push_back(std::move(name));
      } catch (const BadExample& bad) {
        reading.OnBad(BadExampleError(ImageFileName(root / name), bad));
      }
    }
  }
  std::vector<std::string> loose = listing.ImagesUnder(root, 0);
  if (!reading.needs_labels) {
    std::ranges::move(loose, std::back_inserter(names));
    labels.resize(names.size());
    loose.clear();
  }
  if (names.empty()) {
    throw InputError(
        "data folder '{}' has no images of a known class; put each class's images in a subfolder "
        "of its name",
        root.string());
  }
  listing.NoteLeftOut(std::ssize(loose), "image", "outside the class folders");
  listing.NoteLeftOut(empty_folders, "folder", "without images");
  listing.NoteLeftOut(listing.other_files(), "file", "of another kind");
  classes.Finish(labels);
  if (!reading.settled) reading.schema.set_format("image folder");
  return OpenImagesIn(root, std::move(names), std::move(labels), reading);
}

DataSource LoneImageFolder(const fs::path& folder) {
  const auto read = [folder](Reading& reading) { return ReadClassFolders(folder, reading); };
  return {.train = SplitSource{folder, read, {folder}}};
}

std::shared_ptr<const Dataset> ReadSplitFolder(const SplitFiles& folders, Reading& reading) {
  if (folders.size() > 1) {
    throw InputError("'{}' and '{}' are named as the same split; rename one, or give its own path",
                     folders[0].string(), folders[1].string());
  }
  return ReadClassFolders(folders.front(), reading);
}

}  // namespace

std::optional<DataSource> FindImageFolderData(const fs::path& path) {
  if (!IsFolder(path)) return std::nullopt;
  const std::vector<fs::path> subfolders = SubfoldersWithImages(path);
  // A class may be called "train" too, but it has no classes inside.
  SplitFiles splits;
  std::ranges::copy_if(subfolders, std::back_inserter(splits), [](const fs::path& folder) {
    return SplitInName(folder) != NamedSplit::kNone && !SubfoldersWithImages(folder).empty();
  });
  if (!splits.empty()) return SplitsOfParts(path, splits, ReadSplitFolder);
  if (subfolders.size() == 1) return FindImageFolderData(subfolders.front());
  if (subfolders.empty()) return std::nullopt;
  const auto names_split = [](const fs::path& folder) {
    return SplitInName(folder) != NamedSplit::kNone;
  };
  // Then they have no classes, which reading them says.
  if (std::ranges::all_of(subfolders, names_split)) {
    return SplitsOfParts(path, subfolders, ReadSplitFolder);
  }
  return LoneImageFolder(path);
}

std::optional<DataSource> FindFewImagesData(const fs::path& path) {
  if (IsFolder(path))
    return HoldsImages(path) ? std::optional(LoneImageFolder(path)) : std::nullopt;
  if (!StartsLikeImage(path)) return std::nullopt;
  const auto read = [path](Reading& reading) {
    if (reading.needs_labels) {
      throw InputError("'{}' is one image; give a folder with a subfolder of images for each class",
                       path.string());
    }
    return OpenImageFiles({path}, {0}, reading);
  };
  return DataSource{.train = SplitSource{path, read, {path}}};
}

}  // namespace gradwire
