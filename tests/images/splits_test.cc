// Every file and folder is used or named as unused, and a split is what it is called.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <future>

#include "data/data_archive.h"
#include "data/packed/packed_file.h"
#include "tests/images/fixture.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

class Splits : public WithImageData {
 protected:
  // An image of its own in each of these folders.
  void Fill(const std::string& top, std::initializer_list<const char*> folders) {
    for (const char* name : folders)
      folder.Write(fmt::format("{}/{}/{}.png", top, name, seed_), NextPng());
  }
  std::string NextPng() { return PngOf({2, 2, 1}, SomePixels({2, 2, 1}, seed_++)); }

  void WriteIdx(const std::string& split, uint32_t examples) {
    folder.Write(split + "-images-idx3-ubyte",
                 IdxBytes(0x08, {examples, 2, 2}, {}) +
                     SomePixels({static_cast<int>(examples), 2, 2}, seed_++));
    folder.Write(split + "-labels-idx1-ubyte",
                 IdxBytes(0x08, {examples}, std::vector<double>(examples, 1)));
  }

  // Returns the sizes of the training, validation and test splits.
  static std::vector<int64_t> SizesOf(const DataSplits& data) {
    return {data.train->size(), data.validation ? data.validation->size() : 0,
            data.test ? data.test->size() : 0};
  }

  void FollowVersion1Of(std::string_view name) {
    reading.schema = Open(name).schema;
    reading.schema.clear_version();
    reading.settled = true;
  }

 private:
  uint64_t seed_ = 0;
};

TEST_F(Splits, AreNotMadeOfClassesWithSuchNames) {
  Fill("a", {"bus/day", "car/day", "train/day", "train/night"});
  EXPECT_THAT(Open("a").schema.class_names(), ElementsAre("bus", "car", "train"));
  EXPECT_EQ(Open("a").train->size(), 4);
  Fill("b", {"negative test", "positive test"});
  EXPECT_THAT(Open("b").schema.class_names(), ElementsAre("negative test", "positive test"));
  Fill("c", {"bullet train", "cat", "test tube"});
  EXPECT_EQ(Open("c").train->classes(), 3);

  FollowVersion1Of("a/train");
  EXPECT_THAT(LabelsOf(*Open("a").train), ElementsAre(0, 1));
}

TEST_F(Splits, ThatMayAsWellBeClassesAreRefused) {
  Fill("a", {"valid/x", "invalid/x"});
  ExpectRefused("a", "valid' may be a split or a class");
  Fill("b", {"cat", "dog", "test/cat"});
  ExpectRefused("b", "test' may be a split or a class");
  Fill("c", {"train", "test", "samples"});
  ExpectRefused("c", "put each class's images in a subfolder");
  Fill("d", {"train/images", "val/images"});
  ExpectRefused("d", "has only the class 'images'");
}

TEST_F(Splits, AreFoundInsideWrappingFolders) {
  Fill("a", {"seg_train/seg_train/x", "seg_train/seg_train/y", "seg_test/seg_test/y", "seg_pred"});
  EXPECT_THAT(LabelsOf(*Open("a").test), ElementsAre(1));
  EXPECT_THAT(Open("a"), HasNote("': 'seg_pred'"));
  Fill("b/pets_train", {"train/x", "train/y", "test/y"});
  EXPECT_THAT(SizesOf(Open("b")), ElementsAre(2, 0, 1));
}

TEST_F(Splits, NamedDevTestOrElseValidateAndSurvivePacking) {
  reading.hold_out = {0.5, 0.5};
  Fill("a", {"train/x", "train/y", "train/y", "train/y", "dev/x"});
  EXPECT_THAT(SizesOf(Open("a")), ElementsAre(2, 2, 1));
  Fill("a", {"test/x", "test/y"});
  const DataSplits data = Open("a");
  EXPECT_THAT(SizesOf(data), ElementsAre(4, 1, 2));
  EXPECT_THAT(SizesOf(OpenData({.data = data.train_files[0], .test_data = data.test_files[0]})),
              ElementsAre(4, 1, 2));
  WritePackedFile(folder / "packed", data, {});
  EXPECT_THAT(SizesOf(Open("packed")), ElementsAre(4, 1, 2));

  FollowVersion1Of("a");
  EXPECT_THAT(SizesOf(Open("a")), ElementsAre(2, 2, 2));
  fs::remove_all(folder / "a/test");
  reading.hold_out = {0.5};
  EXPECT_THAT(SizesOf(Open("a")), ElementsAre(2, 0, 2));
}

TEST_F(Splits, WithoutLabelsAreNamedAndAShareIsHeldOut) {
  reading.hold_out.test_share = 0.25;
  Fill("a", {"train/x/images", "train/x/images", "train/y/images", "train/y/images", "test/images",
             "val"});
  EXPECT_THAT(SizesOf(Open("a")), ElementsAre(3, 0, 1));
  EXPECT_THAT(Open("a"), HasNote("no folders of the classes in 'test' and 'val'"));

  const NamedFeatures labelled = {{"image", NextPng()}, {"label", OneNumber(1)}, {"id", "7"}};
  folder.Write("b/train.tfrecord", RecordsOf({labelled, labelled}));
  folder.Write("b/test.tfrecord", RecordsOf({{{"image", NextPng()}}}));
  EXPECT_TRUE(Open("b").test_is_held_out);
  EXPECT_THAT(Open("b"), HasNote("test.tfrecord' has no labels"));
  EXPECT_THAT(Open("b"), HasNote("of its keys: 'id'"));
}

TEST_F(Splits, LeaveNothingOutUnnamed) {
  Fill("a", {"train/x", "train/x", "train/y", "test/x", "extra/x"});
  folder.Write("a/notes.txt", "text");
  folder.Write("a/train/x/missing.gif", "GIF89a");
  fs::create_directory_symlink(folder / "a/extra", folder / "a/train/y/more");
  EXPECT_THAT(Open("a"), HasNote("': 'extra' and 'notes.txt'"));
  EXPECT_THAT(Open("a/"), HasNote("': 'extra' and 'notes.txt'"));
  EXPECT_THAT(Open("a"), HasNote("(2 in all): 'x/missing.gif' and 'y/more'"));
  folder.Write("a/train/z/1.bmp", "BM");
  ExpectRefused("a", "are neither JPEG nor PNG ('z/1.bmp'); convert them, or pass --skip_bad");

  const std::string records = RecordsOf({{{"image", NextPng()}, {"label", OneNumber(1)}}});
  folder.Write("b/train/1.tfrecord", records);
  folder.Write("b/train/1.tfrecord.gz", Gzipped(records));
  folder.Write("b/more/2.tfrecord", records);
  EXPECT_EQ(Open("b").train->size(), 1);
  EXPECT_THAT(Open("b"), HasNote("': 'more' and 'train/1.tfrecord.gz'"));
}

TEST_F(Splits, OfIdxFilesAreAsThoseOfAnyFormat) {
  reading.hold_out.test_share = 0.1;
  WriteIdx("train", 20);
  EXPECT_THAT(SizesOf(Open("")), ElementsAre(18, 0, 2));
  WriteIdx("val", 3);
  EXPECT_THAT(SizesOf(Open("")), ElementsAre(20, 0, 3));
  WriteIdx("t10k", 4);
  EXPECT_THAT(SizesOf(Open("")), ElementsAre(20, 3, 4));
  EXPECT_THAT(SizesOf(Open("train-images-idx3-ubyte")), ElementsAre(20, 3, 4));
}

TEST_F(Splits, OfARunThatTrainedOnAllItsIdxFileStayWhole) {
  WriteIdx("train", 20);
  FollowVersion1Of("");
  reading.schema.set_trained_on(Open("").train->fingerprint());
  reading.hold_out.test_share = 0.1;
  EXPECT_THAT(SizesOf(Open("")), ElementsAre(20, 0, 0));
}

TEST_F(Splits, OfQmnistHaveTheClassInTheFirstOfEightColumns) {
  WriteIdx("train", 2);
  folder.Write("train-labels-idx1-ubyte",
               IdxBytes(0x0c, {2, 8}, {5, 4, 326, 0, 53, 279260, 0, 0, 0, 0, 10, 1, 48, 4, 0, 0}));
  EXPECT_THAT(LabelsOf(*Open("").train), ElementsAre(5, 0));
  folder.Write("train-labels-idx1-ubyte",
               IdxBytes(0x0c, {2, 8}, {1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0}));
  ExpectRefused("", "holds 2 x 8 values");
}

TEST_F(Splits, ThatHoldTheTrainingExamplesAreCalledSoWhateverTheirFormatAndOrder) {
  const std::string first = NextPng();
  const std::string second = NextPng();
  folder.Write("a/0/1.png", first);
  folder.Write("a/1/1.png", second);
  const auto tested_on = [&](const std::string& of_1, const std::string& of_0) {
    const fs::path test =
        folder.Write("b", RecordsOf({{{"image", of_1}, {"label", OneNumber(1)}},
                                     {{"image", of_0}, {"label", OneNumber(0)}}}));
    return OpenData({.data = folder / "a", .test_data = test, .test_examples = 1});
  };
  const DataSplits same = tested_on(second, first);
  EXPECT_TRUE(same.test_is_training_data);
  EXPECT_EQ(same.test->fingerprint(), same.train->fingerprint());
  EXPECT_THAT(same, HasNote("a score on the training data"));
  EXPECT_FALSE(tested_on(first, second).test_is_training_data);
}

TEST_F(Splits, ThatAreMarkedAreKeptAndOthersAreDrawnFromTheTrainingRows) {
  using enum HoldOut::Use;
  const HoldOut hold_out{0.5, 0.5, 1, {kTest, kTraining, kTraining, kTest}};
  const std::vector<HoldOut::Use> uses = hold_out.UsesOf(4);
  EXPECT_THAT((std::vector{uses[0], uses[3]}), ElementsAre(kTest, kTest));
  EXPECT_THAT((std::vector{uses[1], uses[2]}),
              testing::UnorderedElementsAre(kTraining, kValidation));
}

TEST_F(Splits, InRunsOfAClassAreMixedBeforeOnlyTheFirstExamplesAreTested) {
  Fill("a", {"train/1", "train/2", "train/10"});
  for (int i = 0; i < 8; ++i) Fill("a", {"test/1", "test/2", "test/10"});  // listed as 1, 10, 2
  const std::vector<int32_t> labels =
      LabelsOf(*OpenData({.data = folder / "a", .test_examples = 8}).test);
  EXPECT_THAT(std::vector(labels.begin(), labels.begin() + 8), testing::IsSupersetOf({0, 1, 2}));
}

TEST_F(Splits, ThatLackABatchOrHaveTwoImagesInARecordAreRefused) {
  for (const char* name : {"a/data_batch_1.bin", "a/data_batch_3.bin"})
    folder.Write(name, '\1' + SomePixels({32, 32, 3}, 1));
  ExpectRefused("a", "data_batch_3.bin' is missing");
  folder.Write("b",
               RecordsOf({{{"photo", NextPng()}, {"mask", NextPng()}, {"label", OneNumber(0)}}}));
  ExpectRefused("b", "any of the keys 'mask' and 'photo'");
}

// Makes flock() fail on this thread, as it does on an NFS mount without its lock daemon.
bool MakeFlockFail() {
  std::array<sock_filter, 4> rules = {
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_flock, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOLCK),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{rules.size(), rules.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

using UnpackedCopy = WithImageData;

TEST_F(UnpackedCopy, IsPrivateAndNeedsNoLocks) {
  const fs::path path = folder.Write("a", ArchiveOf({{"1", "one"}, {"2", "two"}}, "pax"));
  const auto unpack = [&] {
    return MakeFlockFail() ? UnpackIntoCache(path, cache.path()) : fs::path();
  };
  auto first = std::async(std::launch::async, unpack);
  auto second = std::async(std::launch::async, unpack);
  const fs::path top = first.get();
  if (top.empty()) GTEST_SKIP() << "this kernel has no seccomp filters";
  EXPECT_EQ(second.get(), top);
  EXPECT_EQ(Contents(top / "2"), "two");
  EXPECT_EQ(std::distance(fs::directory_iterator(top.parent_path()), {}), 2);  // with the lock file
  for (const fs::path& copy : {top, top.parent_path(), UnpackIntoCache(path, folder / "locked")})
    EXPECT_EQ(fs::status(copy).permissions(), fs::perms::owner_all) << copy;
}

}  // namespace
}  // namespace gradwire
