// Resuming and fine-tuning a run on a table, through whole jobs.
#include <fmt/core.h>

#include "tests/process/harness.h"

namespace gradwire {
namespace {

class TableRun : public ProcessTest {
 protected:
  // The first column's values are `offset` more than in the table that the run began with.
  void WriteTable(const std::string& header, int offset = 0) {
    std::string text = header + "\n";
    for (int row = 0; row < 40; ++row)
      text += fmt::format("{}.5,{},{},{}\n", offset + row % 2, row % 7, row % 3, row % 2);
    folder_.Write("t.csv", text);
  }

  const Words job_ = {"--data=t.csv", "--steps=4", "--checkpoint_every=4"};
};

TEST_F(TableRun, IsNotResumedWithOtherNamesOrReadingFlagsAndSaysWhich) {
  WriteTable("a,b,c,label");
  Train("run", job_ + Words{"--mode=single"});
  const auto resume = [&](const std::string& flag) {
    return Program(folder_, {"gradwire", "train", "--resume", "--run_dir=run", "--steps=8", flag});
  };
  for (const auto& [flag, words] : std::map<std::string, std::string>{
           {"--feature_scaling=none", "--feature_scaling is none, but was standard"},
           {"--drop_columns=c", "--drop_columns is c, but was unset"},
           {"--numeric=c", "--numeric is c, but was unset"},
           {"--categorical=c", "--categorical is c, but was unset"},
           {"--label=c", "--label is 'c', but was 'label'"},
           {"--split_seed=5", "--split_seed is 5, but was"},
           {"--test_share=0.5", "--test_share is 0.5, but was"}})
    EXPECT_TRUE(resume(flag).EndsWith(2, words));
  WriteTable("b,a,c,label");
  EXPECT_TRUE(resume("--label=label").EndsWith(2, "is number 2, but was number 1"));
  WriteTable("a,b,c,label");
  EXPECT_TRUE(resume("--feature_scaling=standard").EndsWith(0));
}

TEST_F(TableRun, IsResumedThoughItsFileNameIsNotUtf8) {
  WriteTable("a,b,c,label");
  std::filesystem::rename(folder_ / "t.csv", folder_ / "caf\xe9.csv");
  Train("run", job_ + Words{"--mode=single", "--data=caf\xe9.csv"});
  EXPECT_TRUE(Program(folder_, {"gradwire", "train", "--resume", "--run_dir=run", "--steps=8"})
                  .EndsWith(0));
}

TEST_F(TableRun, IsFineTunedOnItsOwnScalingByEveryProcess) {
  WriteTable("a,b,c,label");
  Train("first", job_ + Words{"--mode=single"});
  WriteTable("a,b,c,label", 100);
  Train("second", job_ + Words{"--init_weights=first", "--workers=2"});
  const auto columns = [&](const char* run) {
    const std::string schema = Contents(folder_ / run / "data.pbtxt");
    const size_t start = schema.find("columns {");
    return schema.substr(start, schema.rfind("mean:") - start);
  };
  EXPECT_EQ(columns("second"), columns("first"));
}

}  // namespace
}  // namespace gradwire
