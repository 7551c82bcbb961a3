// What a tf.train.Example holds, going by the keys that people use. See docs/reference/data.md.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "data/images/raw_values.h"
#include "data/images/records.pb.h"
#include "data/images/stored_image.h"

namespace gradwire {

// How a file's image bytes are read. If neither field is set, they are JPEGs, PNGs or serialized
// tensors, which describe themselves.
struct ImageCoding {
  const ValueType* raw = nullptr;
  bool as_version_1 = false;  // guess the type anew for each record
};

class ExampleFeatures {
 public:
  using Feature = TfExample::Feature;

  // Throws a BadExample.
  explicit ExampleFeatures(std::string_view record);

  const std::map<std::string, Feature, std::less<>>& by_key() const { return by_key_; }
  // Null if it is absent or has no values.
  const Feature* Find(std::string_view key) const;
  // "'a', 'b' and 'c'"
  std::string KeysText() const;

  // These guess which key holds the image or the label, and return "" if none seems to.
  std::string LikelyImageKey() const;
  std::string LikelyLabelKey() const;

  // Whether keys give the image's height and width.
  bool StatesSize() const;
  // Returns the keys that hold neither the image, its size nor the label.
  std::vector<std::string> OtherKeys(const std::string& image_key,
                                     const std::string& label_key) const;

  // Whether `key` holds bytes that do not describe themselves.
  bool HasRawBytes(const std::string& key) const;
  // Whether so many values fill the stated size, or else a square, in grey or colour.
  bool FillsImage(size_t values) const;
  // Throws a BadExample.
  StoredImage ImageAt(const std::string& key, ImageCoding coding) const;

 private:
  // Returns the integer at the first of `keys` that has one, or 0.
  int SizeAt(std::span<const std::string_view> keys) const;
  ImageShape StatedShape() const;
  ImageShape ShapeOf(size_t values, bool may_be_square) const;
  StoredImage ImageInBytes(const std::string& key, const std::string& bytes,
                           ImageCoding coding) const;
  const ValueType* TypeInVersion1(const std::string& key, const std::string& bytes) const;

  std::map<std::string, Feature, std::less<>> by_key_;
};

int ValueCount(const TfExample::Feature& feature);

}  // namespace gradwire
