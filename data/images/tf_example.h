// What a tf.train.Example holds, going by the keys that people use. docs/data.md lists them.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "data/images/stored_image.h"
#include "data/records.pb.h"

namespace gradwire {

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

  // Each is empty if no key suggests itself.
  std::string LikelyImageKey() const;
  std::string LikelyLabelKey() const;

  // Whether keys give the image's height and width.
  bool StatesSize() const;
  // Throws a BadExample.
  StoredImage ImageAt(const std::string& key) const;

 private:
  // 0 if none of `keys` is there.
  int SizeAt(std::initializer_list<std::string_view> keys) const;
  ImageShape StatedShape() const;
  ImageShape ShapeOf(size_t values, bool may_be_square) const;
  StoredImage ImageInBytes(const std::string& key, const std::string& bytes) const;

  std::map<std::string, Feature, std::less<>> by_key_;
};

int ValueCount(const TfExample::Feature& feature);

}  // namespace gradwire
