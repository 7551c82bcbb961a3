// A text file as editors save it, in UTF-8 or not.
#include <glog/logging.h>

#include "common/files/whole_file.h"
#include "tests/fuzz/target.h"

namespace gradwire {
namespace {

void DecodeText(std::string_view input) {
  const std::string text = ReadTextFile(Scratch().Write("text", input), "text file", 1000);
  CHECK_EQ(text.find('\r'), std::string::npos);
}

Seeds TextSeeds() {
  return {"a\r\nb\rc\n", "\xef\xbb\xbf\xc3\xa9", std::string("\xff\xfez\0\x3d\xd8\x00\xde\r\0", 10),
          std::string("\xfe\xff\0z\x20\xac", 6)};
}

const bool kTextAdded = AddFuzzTarget("text", {DecodeText, TextSeeds});

}  // namespace
}  // namespace gradwire
