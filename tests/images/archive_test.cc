#include <future>

#include "common/files/sha256.h"
#include "data/core/unpacked_file.h"
#include "data/data_archive.h"
#include "data/named/named_data.h"
#include "tests/images/fixture.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

class Archive : public WithImageData {
 protected:
  const std::string png = PngOf({1, 1, 3}, "abc");
  const std::vector<ArchivedFile> images = {{"./set/train/b/1.png", png},
                                            {"./set/train/a/1.png", png},
                                            {"./set/test/b/1.png", png},
                                            {"__MACOSX/set/._train", "junk"}};
};

TEST_F(Archive, OfEachKindReadsAsItsFolderAndGivesItsTestSplitToTestData) {
  for (const std::string& bytes :
       {ArchiveOf(images, "gnutar"), ArchiveOf(images, "pax", "xz"), ArchiveOf(images, "zip")}) {
    const fs::path path = folder.Write("download", bytes);
    const DataSplits data = OpenData({.data = path, .test_data = path});
    EXPECT_THAT(LabelsOf(*data.train), ElementsAre(0, 1));
    EXPECT_THAT(LabelsOf(*data.test), ElementsAre(1));
    EXPECT_THAT(data.train_files, ElementsAre(path));
  }
}

TEST_F(Archive, IsUnpackedOnceHoweverManyAsk) {
  const fs::path path = folder.Write("a", ArchiveOf(images, "pax"));
  const auto unpack = [&] { return UnpackIntoCache(path, cache.path()); };
  auto other = std::async(std::launch::async, unpack);
  const fs::path top = unpack();
  EXPECT_EQ(other.get(), top);
  fs::create_directory(top / "mark");
  EXPECT_TRUE(fs::exists(unpack() / "mark"));
}

TEST_F(Archive, WritesNothingOutsideItsPlaceAndLeavesNothingWhenRefused) {
  const std::string outside = folder / "outside";
  folder.Write("up", ArchiveOf({{"a", "1"}, {"b/../../outside", "1"}}, "pax"));
  folder.Write("absolute", ArchiveOf({{outside, "1"}}, "pax"));
  folder.Write("link", ArchiveOf({{"a", folder.path(), true}, {"a/outside", "1"}}, "pax"));
  folder.Write("cut", ArchiveOf(images, "gnutar").substr(0, 520));
  ExpectRefused("up", "leaves its folder");
  ExpectRefused("absolute", "leaves its folder");
  ExpectRefused("link", "is a link");
  ExpectRefused("cut", "is a damaged archive");
  EXPECT_FALSE(fs::exists(outside));
  for (const auto& left : fs::directory_iterator(cache / "data/unpacked")) {
    EXPECT_EQ(left.path().extension(), ".lock");
  }
}

TEST_F(Archive, PastALimitIsRefused) {
  const fs::path path = folder.Write("a", ArchiveOf(images, "zip"));
  EXPECT_THAT([&] { UnpackIntoCache(path, cache.path(), {.bytes = 100}); },
              FailsWith(kExitBadInput, "unpacks to over 100 B"));
  EXPECT_THAT([&] { UnpackIntoCache(path, cache.path(), {.entries = 3}); },
              FailsWith(kExitBadInput, "over 3 entries"));
}

TEST_F(Archive, TextThatStartsLikeAPackingStaysText) {
  for (const std::string text : {"x^2,y\n1,2\n", "x y\n1 2\n", "BZh9,label\n1,2\n", "x"}) {
    EXPECT_EQ(UnpackedFile(folder.Write("a", text)).ReadUpTo(100), text);
  }
}

TEST_F(Archive, ThatIsPublishedIsDownloadedOnceAndChecked) {
  const std::string record = '\3' + SomePixels({32, 32, 3}, 1);
  std::string bytes = ArchiveOf({{"cifar-10-batches-bin/data_batch_1.bin", record + record},
                                 {"cifar-10-batches-bin/test_batch.bin", record}},
                                "gnutar", "gzip");
  PublishedArchive set = PublishedArchives()[0];
  set.file.bytes = bytes.size();
  set.file.sha256 = Sha256(std::as_bytes(std::span(bytes)));
  const std::string mirror = "file://" + folder.path().string();
  const DataPlaces places{.cache = cache / "data", .mirror = mirror};
  const fs::path served = folder.Write("cifar10/cifar-10-binary.tar.gz", bytes);
  {
    const ScopedVariable variable("GRADWIRE_DATA_MIRROR", mirror.c_str());
    EXPECT_THAT([] { OpenData({.data = "cifar10"}); }, FailsWith(kExitJobFailed, "wrong checksum"));
  }
  const fs::path copy = FetchArchive(set, places);
  fs::remove(served);
  const DataSplits data = OpenData({.data = FetchArchive(set, places)});
  EXPECT_THAT(LabelsOf(*data.train), ElementsAre(3, 3));
  EXPECT_THAT(LabelsOf(*data.test), ElementsAre(3));
  bytes.back() ^= 1;
  cache.Write(copy.lexically_relative(cache.path()).string(), bytes);
  EXPECT_THAT([&] { FetchArchive(set, places); },
              FailsWith(kExitBadInput, "checksum of cifar10's"));
}

}  // namespace
}  // namespace gradwire
