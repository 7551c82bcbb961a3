// The one thing that EXIF data says about pixels: which way up they are stored.
#pragma once

#include <string_view>

#include "data/images/stored_image.h"

namespace gradwire {

// From 1 to 8. `tiff` is the data from its byte order mark on. Viewers take an image with none, or
// with damaged data, as upright, which is 1.
int ExifOrientation(std::string_view tiff);

ImageShape UprightShape(ImageShape stored, int orientation);
// `image` is decoded.
StoredImage Upright(StoredImage image, int orientation);

}  // namespace gradwire
