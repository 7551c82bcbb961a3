#include "tests/fuzz/tables.h"

namespace gradwire {
namespace {

void ReadLibsvmFiles(std::string_view input) { ReadTableFiles(input, "table.svm"); }

Seeds LibsvmSeeds() {
  return {"\4" + AsPart("1 2:1 9:4\n") + "+1 1:0.5 3:2 \n-1 2:-1e3\n",
          "\10" + AsPart("1:1\n") + "# comment\n2 qid:1 0:1 2:3 # more\n1 qid:1 1:nan\n1\n"};
}

const bool kLibsvmAdded = AddFuzzTarget("libsvm", {ReadLibsvmFiles, LibsvmSeeds});

}  // namespace
}  // namespace gradwire
