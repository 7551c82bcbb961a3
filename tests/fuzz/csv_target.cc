#include "tests/fuzz/tables.h"

namespace gradwire {
namespace {

void ReadCsvFiles(std::string_view input) { ReadTableFiles(input, "table.csv"); }

Seeds CsvSeeds() {
  return {"\4" + AsPart("C,X,label\nw,3,a\n") + "x,c,label\n1.5,u,a\n,\"v\n\"\"\",b\n2,u,a\n",
          "\10" + AsPart("x\n4,5\n") + "sep=;\r\nTitle\r\n;x;class\r\n0;1.234,5;é\r\n1;2;b\r\n",
          "\13" + AsPart("4\t5\t6\t7\n") + "0\t1\t255\t0\t9\n1\t0\t7\t8\t9\n"};
}

const bool kCsvAdded = AddFuzzTarget("csv", {ReadCsvFiles, CsvSeeds});

}  // namespace
}  // namespace gradwire
