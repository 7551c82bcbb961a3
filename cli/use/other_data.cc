#include "cli/use/other_data.h"

#include <gflags/gflags.h>

#include "common/base/console.h"
#include "common/base/text.h"
#include "common/config/command_line.h"
#include "data/data_format.h"

DEFINE_string(split, "", "test, validation or train");

namespace gradwire {
namespace {

Error NoSuchSplit(const std::string& data) {
  return InputError("'{}' has no {} split; leave out --split", Printable(data), FLAGS_split);
}

ChosenSplit OpenOtherBuiltInData(const TrainedModel& model, const std::string& name,
                                 const Reading& reading) {
  DataRequest request = model.OwnData();
  request.data = name;
  request.test_data.clear();
  request.reading = reading;
  const DataSplits splits = OpenData(request);
  if (FLAGS_split == "test" && !splits.test) throw NoSuchSplit(name);
  if (FLAGS_split == "train" || !splits.test) return {splits.train, "train"};
  return {splits.test, "test"};
}

}  // namespace

ChosenSplit OpenOtherData(const TrainedModel& model, const std::string& data, Reading& reading) {
  if (FLAGS_split == "validation") {
    throw InputError("only a run's own data has a validation split; give --split test or train");
  }
  if (FlagGiven("split")) RequireOneOf("split", FLAGS_split, {"test", "train"});
  if (IsBuiltInData(data)) return OpenOtherBuiltInData(model, data, reading);

  const DataSource source = FindDataAt(data, "data", "the path of a file or a folder");
  const bool test = FlagGiven("split") ? FLAGS_split == "test" : StandsForTestSplit(data, source);
  const std::optional<SplitSource>& split = test ? source.test : source.train;
  if (!split) throw NoSuchSplit(data);
  return {split->read(reading), test ? "test" : source.test ? "train" : ""};
}

void SayWhatWasRead(const Reading& reading) {
  for (const std::string& note : reading.notes) Say(note);
  if (reading.skipped > 0)
    Say(fmt::format("Skipped {} in all", Counted(reading.skipped, "bad record")));
}

}  // namespace gradwire
