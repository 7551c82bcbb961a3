// Most of these use two tiny sets that, like MNIST and Fashion-MNIST, share their file names.
#include "data/named/named_data.h"

#include <cstdlib>
#include <future>

#include <gmock/gmock.h>

#include "common/base/console.h"
#include "common/files/sha256.h"
#include "data/open_data.h"
#include "tests/data/helpers.h"
#include "tests/data/loopback_server.h"
#include "tests/support/errors.h"
#include "tests/support/idx_files.h"
#include "tests/support/temp_folder.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr const char* kTrainImages = "train-images-idx3-ubyte";
constexpr IdxFolderOptions kDigits{.train = 40, .test = 10, .classes = 4, .seed = 1};
constexpr IdxFolderOptions kClothes{.train = 40, .test = 10, .classes = 5, .seed = 2};

class NamedData : public testing::Test {
 protected:
  PublishedSet Publish(const std::string& name, const IdxFolderOptions& options) {
    const fs::path original = WriteIdxFolder(folder / "originals" / name, options);
    PublishedSet set{.name = name, .files = PublishedSets()[0].files};
    for (PublishedFile& file : set.files) {
      const std::string content = Contents(original / fs::path(file.name).stem());
      file.bytes = content.size();
      file.sha256 = Sha256(std::as_bytes(std::span(content)));
      replies[fmt::format("/{}/{}", name, file.name)] = LoopbackServer::Ok(Gzipped(content));
    }
    return set;
  }
  void SetUp() override { digits.names_local_folder = true; }
  void Serve() { places.mirror = server.emplace(replies).url(); }
  DataSplits Open(const PublishedSet& set) { return OpenNamedData(set, sets, places); }
  std::string SaidWhileOpening(const PublishedSet& set, const fs::path& expected_origin) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(Open(set).origin, expected_origin);
    FlushConsole();
    return testing::internal::GetCapturedStderr();
  }
  void FlipLastByte(const fs::path& file) {
    std::string bytes = Contents(file);
    bytes.back() ^= 1;
    folder.Write(file.lexically_relative(folder.path()).string(), bytes);
  }
  void ExpectDownloadFails(const std::string& reply, const std::string& words) {
    replies[first_download] = reply;
    Serve();
    EXPECT_THAT([&] { Open(digits); }, FailsWith(kExitJobFailed, words));
    EXPECT_TRUE(fs::is_empty(places.cache / "digits"));
  }

  TempFolder folder;
  std::map<std::string, std::string> replies;
  const std::string first_download = "/digits/train-images-idx3-ubyte.gz";
  std::array<PublishedSet, 2> sets{Publish("digits", kDigits), Publish("clothes", kClothes)};
  PublishedSet& digits = sets[0];
  PublishedSet& clothes = sets[1];
  DataPlaces places{folder / "local", folder / "system", folder / "cache"};
  std::optional<LoopbackServer> server;
};

TEST_F(NamedData, ComesFromTheLocalFolderThenTheSystemThenTheCache) {
  for (const fs::path& place : {places.cache / "digits", places.system / "digits", places.local}) {
    WriteIdxFolder(place, kDigits);
    EXPECT_EQ(SaidWhileOpening(digits, place), "");
  }
}

TEST_F(NamedData, NeverTakesOneSetForTheOther) {
  WriteIdxFolder(places.system / "digits", kDigits);
  WriteIdxFolder(places.system / "clothes", kClothes);
  WriteIdxFolder(places.local, kClothes);
  EXPECT_EQ(Open(digits).origin, places.system / "digits");
  EXPECT_EQ(Open(clothes).origin, places.local);
  WriteIdxFolder(places.local, kDigits);
  FlipLastByte(places.local / kTrainImages);
  EXPECT_EQ(Open(clothes).origin, places.system / "clothes");
}

TEST_F(NamedData, PicksItsOwnSetFromATorchvisionFolder) {
  WriteIdxFolder(places.local / "Digits/raw", kDigits);
  WriteIdxFolder(places.local / "Clothes/raw", kClothes);
  EXPECT_EQ(Open(digits).train->classes(), kDigits.classes);
  EXPECT_EQ(Open(clothes).train->classes(), kClothes.classes);
}

TEST_F(NamedData, UsesOtherLocalDataOnlyForTheFoldersNamesakeAndSaysSo) {
  WriteIdxFolder(places.local, {.train = 40, .test = 10, .classes = 3});
  WriteIdxFolder(places.system / "clothes", kClothes);
  EXPECT_THAT(SaidWhileOpening(digits, places.local), HasSubstr("not the published digits"));
  EXPECT_THAT(SaidWhileOpening(clothes, places.system / "clothes"), HasSubstr("Passing over"));
}

TEST_F(NamedData, UsesALocalSubsetAndSaysSo) {
  IdxFolderOptions subset = kDigits;
  subset.train = 20;
  WriteIdxFolder(places.local, subset);
  EXPECT_THAT(SaidWhileOpening(digits, places.local), HasSubstr("not the published digits"));
}

TEST_F(NamedData, ReportsOneChangedBitInAnyFileOfAnyPlace) {
  for (const fs::path& place : {places.cache / "digits", places.system / "digits", places.local}) {
    for (const PublishedFile& published : digits.files) {
      const fs::path file = WriteIdxFolder(place, kDigits) / fs::path(published.name).stem();
      FlipLastByte(file);
      EXPECT_THAT([&] { Open(digits); },
                  FailsWith(kExitBadInput, file.string() + "' does not have the checksum"));
    }
  }
}

TEST_F(NamedData, ReportsALocalCopyThatIsCutShort) {
  WriteIdxFolder(places.system / "digits", kDigits);
  fs::resize_file(WriteIdxFolder(places.local, kDigits) / kTrainImages, 100);
  EXPECT_THAT([&] { Open(digits); }, FailsWith(kExitBadInput, "is cut short"));
}

TEST_F(NamedData, DownloadsOnlyWhatTheCacheLacks) {
  Serve();
  EXPECT_THAT(SaidWhileOpening(digits, places.cache / "digits"),
              HasSubstr("Downloading " + places.mirror + first_download));
  EXPECT_EQ(server->requests(), 4);
  fs::remove(places.cache / "digits" / digits.files[3].name);
  EXPECT_EQ(Open(digits).test->size(), kDigits.test);
  EXPECT_EQ(server->requests(), 5);
}

TEST_F(NamedData, TriesTheNextUrlAndFollowsRedirects) {
  replies["/moved"] = replies[first_download];
  replies[first_download] = "HTTP/1.0 302 Found\r\nLocation: /moved\r\n\r\n";
  server.emplace(replies);
  digits.base_urls = {server->url() + "/gone", server->url() + "/digits"};
  EXPECT_EQ(Open(digits).train->size(), kDigits.train);
}

TEST_F(NamedData, LetsSeveralWorkersDownloadAtOnce) {
  Serve();
  std::array<std::future<DataSplits>, 6> workers;
  for (auto& worker : workers)
    worker = std::async(std::launch::async, [&] { return Open(digits); });
  for (auto& worker : workers) EXPECT_EQ(worker.get().train->size(), kDigits.train);
  EXPECT_EQ(std::distance(fs::directory_iterator(places.cache / "digits"), {}), 4);
}

TEST_F(NamedData, KeepsNothingOfABadDownloadAndSaysWhereTheFilesGo) {
  const std::string good = replies[first_download];
  ExpectDownloadFails("HTTP/1.0 403 Forbidden\r\n\r\n", "403");
  ExpectDownloadFails(LoopbackServer::Ok("<html>Sign in</html>"), "wrong checksum");
  ExpectDownloadFails(replies["/clothes/train-images-idx3-ubyte.gz"], "wrong checksum");
  ExpectDownloadFails(good.substr(0, 200), (places.cache / "digits").string() + "' by hand");
  places.download_limits.max_bytes = 100;
  ExpectDownloadFails(good, "over 100 bytes");
}

TEST_F(NamedData, GivesUpOnASilentServer) {
  places.download_limits.stall_seconds = 1;
  ExpectDownloadFails("", "cannot download");
}

TEST_F(NamedData, SaysHowToMoveACacheThatCannotBeMade) {
  folder.Write("cache", "a file");
  EXPECT_THAT([&] { Open(digits); }, FailsWith(kExitJobFailed, "set GRADWIRE_CACHE"));
}

TEST(PlacesOfData, FollowTheEnvironment) {
  const ScopedVariable mirror("GRADWIRE_DATA_MIRROR", "file:///mirror/");
  EXPECT_EQ(DataPlaces::FromEnvironment().mirror, "file:///mirror");
  const ScopedVariable own("GRADWIRE_CACHE", "/own");
  const ScopedVariable shared("XDG_CACHE_HOME", "/shared");
  const ScopedVariable home("HOME", "/home/a");
  EXPECT_EQ(DataPlaces::FromEnvironment().cache, "/own/data");
  const ScopedVariable own_empty("GRADWIRE_CACHE", "");
  EXPECT_EQ(DataPlaces::FromEnvironment().cache, "/shared/gradwire/data");
  const ScopedVariable shared_unset("XDG_CACHE_HOME", nullptr);
  EXPECT_EQ(DataPlaces::FromEnvironment().cache, "/home/a/.cache/gradwire/data");
}

// Passes the real files in `mirrors / NAME` through a download, and so through their checksums.
void ExpectRealSet(const PublishedSet& set, const fs::path& mirrors,
                   const std::vector<int32_t>& first_labels) {
  std::map<std::string, std::string> replies;
  for (const PublishedFile& file : set.files) {
    replies[fmt::format("/{}/{}", set.name, file.name)] =
        LoopbackServer::Ok(Contents(mirrors / set.name / file.name));
  }
  const LoopbackServer server(std::move(replies));
  const TempFolder folder;
  const DataSplits splits = OpenNamedData(
      set, PublishedSets(), {folder / "local", folder / "system", folder / "cache", server.url()});
  EXPECT_EQ(splits.train->size(), 60'000);
  EXPECT_EQ(splits.test->size(), 10'000);
  EXPECT_EQ(splits.train->shape(), (ImageShape{28, 28, 1}));
  EXPECT_EQ(splits.train->fingerprint(), set.train_fingerprint);
  EXPECT_EQ(splits.test->fingerprint(), set.test_fingerprint);
  for (size_t i = 0; i < first_labels.size(); ++i) {
    EXPECT_EQ(LabelOf(*splits.train, i), first_labels[i]);
  }
}

TEST(RealData, MnistHasItsPublishedChecksums) {
  const char* test_data = std::getenv("GRADWIRE_TEST_DATA");
  if (test_data == nullptr || !fs::exists(fs::path(test_data) / "mnist")) {
    GTEST_SKIP() << "GRADWIRE_TEST_DATA does not name a folder with mnist/ inside";
  }
  ExpectRealSet(PublishedSets()[0], test_data, {5, 0, 4, 1, 9});
}

TEST(RealData, FashionMnistHasItsPublishedChecksums) {
  ExpectRealSet(PublishedSets()[1], "/usr/share/datasets", {9, 0, 0, 3, 0});
}

TEST(RealData, FashionMnistOpensByName) {
  EXPECT_EQ(OpenData({.data = "fashion-mnist"}).train->fingerprint(),
            PublishedSets()[1].train_fingerprint);
}

}  // namespace
}  // namespace gradwire
