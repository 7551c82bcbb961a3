#pragma once

#include <string>

#include <gmock/gmock.h>

#include "common/base/error.h"

namespace gradwire {

// Matches a callable that throws an Error with this exit status and these words in its message:
//   EXPECT_THAT([&] { Open(path); }, FailsWith(kExitBadInput, "is cut short"));
inline auto FailsWith(int exit_status, const std::string& words) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::exit_status, exit_status),
                     testing::Property(&Error::what, testing::HasSubstr(words))));
}

}  // namespace gradwire
