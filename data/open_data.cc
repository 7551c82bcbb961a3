#include "data/open_data.h"

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <utility>

#include "common/base/error.h"
#include "common/base/text.h"
#include "data/data_format.h"
#include "data/named/named_data.h"
#include "data/named/published_archives.h"
#include "data/named/published_sets.h"
#include "data/synthetic.h"

namespace gradwire {
namespace {

constexpr std::string_view kSyntheticName = "synthetic";
constexpr std::string_view kRepeatedName = "synthetic_one";

const PublishedSet* PublishedSetNamed(const std::string& name) {
  const std::span<const PublishedSet> sets = PublishedSets();
  const auto set = std::ranges::find(sets, name, &PublishedSet::name);
  return set == sets.end() ? nullptr : &*set;
}

const PublishedArchive* PublishedArchiveNamed(const std::string& name) {
  const std::span<const PublishedArchive> sets = PublishedArchives();
  const auto set = std::ranges::find(sets, name, &PublishedArchive::name);
  return set == sets.end() ? nullptr : &*set;
}

std::string BuiltInNames() {
  std::string names;
  for (const PublishedSet& set : PublishedSets()) names += set.name + ", ";
  for (const PublishedArchive& set : PublishedArchives()) names += set.name + ", ";
  return names.append(kSyntheticName);
}

DataSplits OpenOwnSplits(const DataRequest& request, Reading& reading) {
  if (request.data == kSyntheticName) {
    return MakeSyntheticData(request.synthetic_shape, request.synthetic_classes, request.seed);
  }
  if (request.data == kRepeatedName) {
    return MakeRepeatedExample(request.synthetic_shape, request.synthetic_classes, request.seed);
  }
  if (const PublishedSet* set = PublishedSetNamed(request.data)) {
    return OpenNamedData(*set, PublishedSets(), DataPlaces::FromEnvironment());
  }
  const PublishedArchive* archive = PublishedArchiveNamed(request.data);
  const std::string path = archive != nullptr
                               ? FetchArchive(*archive, DataPlaces::FromEnvironment()).string()
                               : request.data;
  const DataSource source = FindDataAt(path, "--data", "a path or one of " + BuiltInNames());
  if (!source.train) {
    throw InputError("--data '{}' holds only test files; add the training files, or name one file",
                     request.data);
  }
  if (source.test) reading.hold_out.test_share = 0;
  DataSplits splits = ReadTrainingSplit(*source.train, path, reading);
  if (source.test && request.test_data.empty()) AddTestSplit(*source.test, splits, reading);
  return splits;
}

void HoldOutParts(HoldOut hold_out, DataSplits& splits) {
  if (splits.test) hold_out.test_share = 0;
  if (hold_out.test_share == 0 && hold_out.validation_share == 0) return;
  const std::shared_ptr<const Dataset> all = splits.train;
  const std::vector<HoldOut::Use> uses = hold_out.UsesOf(all->size());
  splits.train = PartOf(all, uses, HoldOut::kTraining);
  splits.validation = PartOf(all, uses, HoldOut::kValidation);
  const auto say = [&](const char* why, const Dataset& part, const char* use) {
    splits.notes.push_back(fmt::format("{}{} of its {} are held out for {}, by --split_seed {}",
                                       why, WithCommas(part.size()),
                                       Counted(all->size(), "example"), use, hold_out.seed));
  };
  if (const auto test = PartOf(all, uses, HoldOut::kTest)) {
    splits.test = test;
    splits.test_is_held_out = true;
    say("The data has no test split, so ", *test, "testing");
  }
  if (splits.validation) say("Data: ", *splits.validation, "validation");
}

}  // namespace

bool IsBuiltInData(const std::string& data) {
  return data == kSyntheticName || data == kRepeatedName || PublishedSetNamed(data) != nullptr ||
         PublishedArchiveNamed(data) != nullptr;
}

DataSplits OpenData(const DataRequest& request) {
  // Found first, so that a misspelt path does not wait for a download.
  std::optional<SplitSource> test;
  if (!request.test_data.empty()) {
    const DataSource source =
        FindDataAt(request.test_data, "--test_data", "the path of a file or a folder");
    test = StandsForTestSplit(request.test_data, source) ? source.test : source.train;
  }
  Reading reading = request.reading;
  if (test) reading.hold_out.test_share = 0;
  DataSplits splits = OpenOwnSplits(request, reading);
  if (!reading.settled) reading.schema = splits.schema;  // built-in data brings its own
  reading.Settle(splits.train->shape());
  if (test) AddTestSplit(*test, splits, reading);
  splits.schema = reading.schema;
  splits.notes = reading.notes;
  splits.skipped = reading.skipped;
  if (reading.skipped > 0)
    splits.notes.push_back(
        fmt::format("Skipped {} in all", Counted(reading.skipped, "bad record")));
  if (!request.asks_for_shares && !splits.test && splits.schema.format().ends_with("IDX")) {
    splits.notes.emplace_back(
        "The data has no test split; --test_share 0.1 would hold a tenth out for one");
    return splits;
  }
  if (!request.keep_whole) HoldOutParts(reading.hold_out, splits);
  if (splits.test && request.test_examples > 0 && request.test_examples < splits.test->size())
    splits.test = Unsorted(splits.test);
  return splits;
}

}  // namespace gradwire
