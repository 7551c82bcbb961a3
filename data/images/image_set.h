// The dataset behind image folders, TFRecord and LMDB. Its memory does not grow with the images:
// the first are kept decoded in a scratch file, and the rest are read again each time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "data/core/dataset.h"
#include "data/core/reading.h"
#include "data/images/stored_image.h"

namespace gradwire {

// The most bytes of decoded images that one split keeps. docs/reference/data.md states it too.
inline constexpr uint64_t kDecodedBytesKept = 512 << 20;

// Names and loads images by `position`, a number that the format chooses. Any thread may call
// these.
struct ImageOrigin {
  // For messages: "record 7 of data file 'a'".
  std::function<std::string(uint64_t position)> name;
  // May throw a BadExample. Null if the file can only be read in order; then every image is kept.
  std::function<StoredImage(uint64_t position)> load;
};

// Collects the images of one split into a dataset. One thread uses it.
class ImageSetBuilder {
 public:
  ImageSetBuilder(ImageOrigin origin, Reading& reading, uint64_t bytes_kept = kDecodedBytesKept);
  ~ImageSetBuilder();

  // Adds nothing if it throws a BadExample. An image that is not kept has only its header checked,
  // unless --skip_bad is given.
  void Add(uint64_t position, StoredImage image);

  // Needs at least one image, a label for each, and the class names in the schema. The dataset gets
  // the settled schema's shape, or else settles it.
  std::shared_ptr<const Dataset> Finish(std::vector<int32_t> labels) &&;

 private:
  class Images;

  ImageShape ChooseShape() const;

  Reading& reading_;
  uint64_t bytes_kept_;
  int64_t blank_ = 0;  // images that are all white once their alpha is applied
  std::unique_ptr<Images> images_;
};

}  // namespace gradwire
