#include "common/base/line_splitter.h"

#include <utility>

namespace gradwire {

void LineSplitter::Add(std::string_view bytes, const Taker& take) {
  for (const char byte : bytes) {
    const bool draws_over = std::exchange(after_carriage_return_, byte == '\r');
    if (after_carriage_return_) continue;
    if (byte == '\n' || draws_over || line_.size() == kLongestLine) {
      if (byte == '\n' || !draws_over || (!line_.empty() && redraws_.Due())) take(line_);
      line_.clear();
    }
    if (byte != '\n') line_ += byte;
  }
}

void LineSplitter::Finish(const Taker& take) {
  if (!line_.empty()) take(std::exchange(line_, {}));
}

}  // namespace gradwire
