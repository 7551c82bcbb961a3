// A text file as editors save it.
#include <glog/logging.h>

#include "common/files/whole_file.h"
#include "tests/fuzz/target.h"

namespace gradwire {
namespace {

void DecodeText(std::string_view input) {
  const std::string text = ReadTextFile(Scratch().Write("text", input), "text file", 1000);
  CHECK_EQ(text.find('\r'), std::string::npos);
}

Seeds TextSeeds() { return {"a\r\nb\rc\n", "\xef\xbb\xbf\xc3\xa9", "\xf0\x9f\x98\x80\r"}; }

const bool kTextAdded = AddFuzzTarget("text", {DecodeText, TextSeeds});

}  // namespace
}  // namespace gradwire
