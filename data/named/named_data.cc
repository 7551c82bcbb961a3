#include "data/named/named_data.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <vector>

#include "common/base/console.h"
#include "common/base/error.h"
#include "common/files/cache_folder.h"
#include "common/files/whole_file.h"
#include "data/idx/idx_names.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;

std::string EnvironmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// In the order of PublishedSet::files.
std::array<fs::path, 4> PathsOf(const IdxSet& copy) {
  return {copy.train.images, copy.train.labels, copy.test.images, copy.test.labels};
}

std::vector<IdxSet> CopiesIn(const fs::path& folder) {
  std::error_code ignored;
  return fs::is_directory(folder, ignored) ? FindIdxSets(folder) : std::vector<IdxSet>();
}

// Labels are small, so this tells whose copy it is without unpacking the images.
bool HasLabelsOf(const IdxSet& copy, const PublishedSet& set) {
  return CompareToPublished(copy.train.labels, set.files[1]) == Likeness::kSame ||
         CompareToPublished(copy.test.labels, set.files[3]) == Likeness::kSame;
}

DataSplits ReadCopy(const IdxSet& copy, const fs::path& folder) {
  const DataSource source = IdxSource(copy);
  if (!source.train) {
    throw InputError("data folder '{}' has no training files; add them, or remove the folder",
                     folder.string());
  }
  Reading reading;
  DataSplits splits{
      .train = source.train->read(reading), .origin = folder, .train_files = source.train->files};
  reading.Settle(splits.train->shape());
  if (source.test) {
    splits.test = ReadHeldSplit(*source.test, HoldOut::kTest, splits.train->shape(), reading);
    splits.test_files = source.test->files;
  }
  splits.schema = reading.schema;
  return splits;
}

bool HasFingerprintsOf(const DataSplits& splits, const PublishedSet& set) {
  return splits.train->fingerprint() == set.train_fingerprint && splits.test &&
         splits.test->fingerprint() == set.test_fingerprint;
}

std::array<Likeness, 4> CompareCopy(const IdxSet& copy, const PublishedSet& set) {
  std::array<Likeness, 4> likeness{};
  std::ranges::transform(PathsOf(copy), set.files, likeness.begin(), CompareToPublished);
  return likeness;
}

Error WrongChecksum(const fs::path& file, const PublishedSet& set, const fs::path& folder) {
  return InputError(
      "data file '{}' does not have the checksum of {}'s; replace it, or give --data '{}' to train "
      "on it as it is",
      file.string(), set.name, folder.string());
}

// For folders that are named after the set, and so must hold nothing else.
DataSplits ReadExactCopy(const IdxSet& copy, const PublishedSet& set, const fs::path& folder) {
  DataSplits splits = ReadCopy(copy, folder);
  if (HasFingerprintsOf(splits, set)) return splits;
  const std::array<Likeness, 4> likeness = CompareCopy(copy, set);
  for (size_t i = 0; i < likeness.size(); ++i) {
    if (likeness[i] != Likeness::kSame) throw WrongChecksum(PathsOf(copy)[i], set, folder);
  }
  return splits;
}

// The user's folder may differ from the set on purpose, by holding a subset or other data. But a
// file of the right size and wrong content beside a genuine one is damage or a mix-up.
DataSplits ReadLocalCopy(const IdxSet& copy, const PublishedSet& set, const fs::path& folder) {
  DataSplits splits = ReadCopy(copy, folder);
  if (HasFingerprintsOf(splits, set)) return splits;
  const std::array<Likeness, 4> likeness = CompareCopy(copy, set);
  const auto genuine = std::ranges::count(likeness, Likeness::kSame);
  if (genuine == std::ssize(likeness)) return splits;
  for (size_t i = 0; i < likeness.size() && genuine > 0; ++i) {
    if (likeness[i] == Likeness::kAltered) throw WrongChecksum(PathsOf(copy)[i], set, folder);
  }
  Say(fmt::format("Using the data in '{}', although it is not the published {} set",
                  folder.string(), set.name));
  return splits;
}

std::optional<IdxSet> ChooseLocalCopy(const PublishedSet& wanted,
                                      std::span<const PublishedSet> known, const fs::path& folder) {
  std::vector<IdxSet> unknown;
  for (const IdxSet& copy : CopiesIn(folder)) {
    if (HasLabelsOf(copy, wanted)) return copy;
    const auto owns_copy = [&](const PublishedSet& set) { return HasLabelsOf(copy, set); };
    if (std::ranges::none_of(known, owns_copy)) unknown.push_back(copy);
  }
  if (unknown.empty()) return std::nullopt;
  if (wanted.names_local_folder && unknown.size() == 1) return unknown.front();
  Say(fmt::format("Passing over '{}', which holds no recognisable copy of {}", folder.string(),
                  wanted.name));
  return std::nullopt;
}

// Takes the first of the published file's URLs that delivers it intact.
void DownloadPublishedFile(const PublishedSet& set, const PublishedFile& file,
                           const DataPlaces& places, const fs::path& folder) {
  const std::vector<std::string> bases =
      places.mirror.empty() ? set.base_urls : std::vector{places.mirror + "/" + set.name};
  std::string failures;
  for (const std::string& base : bases) {
    const std::string url = base + "/" + file.name;
    Say(fmt::format("Downloading {} into '{}'", url, folder.string()));
    try {
      WriteFileAtomically(folder / file.name, {Download(url, places.download_limits)},
                          [&](const fs::path& arrived) {
                            if (CompareToPublished(arrived, file) != Likeness::kSame) {
                              throw JobError("what arrived has the wrong checksum");
                            }
                          });
      return;
    } catch (const Error& error) {
      failures += fmt::format("{}{} ({})", failures.empty() ? "" : " or ", url, error.what());
    }
  }
  throw JobError(
      "cannot download {}; put {}'s four files in '{}' by hand, or set GRADWIRE_DATA_MIRROR",
      failures, set.name, folder.string());
}

DataSplits OpenCachedCopy(const PublishedSet& set, const DataPlaces& places) {
  if (places.cache.empty()) {
    throw InputError("there is no folder to download {} into; set GRADWIRE_CACHE or HOME",
                     set.name);
  }
  const fs::path folder = places.cache / set.name;
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw JobError("cannot create '{}' to download {}: {}; set GRADWIRE_CACHE to a writable folder",
                   folder.string(), set.name, ErrnoText(error.value()));
  }
  const std::vector<IdxSet> copies = CopiesIn(folder);
  std::array<fs::path, 4> paths = PathsOf(copies.empty() ? IdxSet() : copies.front());
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!paths[i].empty()) continue;
    paths[i] = folder / set.files[i].name;
    // Another process may have fetched it in the meantime.
    if (!fs::exists(paths[i], error)) DownloadPublishedFile(set, set.files[i], places, folder);
  }
  return ReadExactCopy({{paths[0], paths[1]}, {paths[2], paths[3]}}, set, folder);
}

}  // namespace

DataPlaces DataPlaces::FromEnvironment() {
  DataPlaces places{.local = "./MNIST_data",
                    .system = "/usr/share/datasets",
                    .cache = DataCacheFolder(),
                    .mirror = EnvironmentValue("GRADWIRE_DATA_MIRROR")};
  if (places.mirror.size() > 1 && places.mirror.ends_with('/')) places.mirror.pop_back();
  return places;
}

fs::path FindNamedData(const PublishedSet& wanted, std::span<const PublishedSet> known,
                       const DataPlaces& places) {
  if (ChooseLocalCopy(wanted, known, places.local)) return places.local;
  for (const fs::path& place : {places.system, places.cache}) {
    if (place.empty()) continue;
    for (const IdxSet& copy : CopiesIn(place / wanted.name)) {
      if (std::ranges::none_of(PathsOf(copy), &fs::path::empty)) return place / wanted.name;
    }
  }
  return {};
}

DataSplits OpenNamedData(const PublishedSet& wanted, std::span<const PublishedSet> known,
                         const DataPlaces& places) {
  if (const std::optional<IdxSet> copy = ChooseLocalCopy(wanted, known, places.local)) {
    return ReadLocalCopy(*copy, wanted, places.local);
  }
  const fs::path system = places.system / wanted.name;
  for (const IdxSet& copy : CopiesIn(system)) {
    if (std::ranges::none_of(PathsOf(copy), &fs::path::empty)) {
      return ReadExactCopy(copy, wanted, system);
    }
  }
  return OpenCachedCopy(wanted, places);
}

}  // namespace gradwire
