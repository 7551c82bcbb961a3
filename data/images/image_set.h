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

// Of one split. docs/data.md states it too.
inline constexpr uint64_t kDecodedBytesKept = 512 << 20;

// A `position` is whatever number its reader finds an example by. Any threads may call these.
struct ImageOrigin {
  // For messages: "record 7 of data file 'a'".
  std::function<std::string(uint64_t position)> name;
  // May throw a BadExample. Null where examples come only in order; then all are kept.
  std::function<StoredImage(uint64_t position)> load;
};

// Collects one split. For one thread.
class ImageSetBuilder {
 public:
  ImageSetBuilder(ImageOrigin origin, Reading& reading, uint64_t bytes_kept = kDecodedBytesKept);
  ~ImageSetBuilder();

  // Throws a BadExample, and then has added nothing. Of an image that is not kept, only the header
  // is checked, unless bad ones are to be skipped.
  void Add(uint64_t position, StoredImage image);

  // Takes a label for each image, of which there is at least one. Chooses the shape, or follows the
  // settled schema's; the schema has its class names by now.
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
