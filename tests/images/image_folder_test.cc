#include <algorithm>
#include <future>

#include <zlib.h>

#include "data/core/fit_images.h"
#include "data/images/image_files.h"
#include "data/images/image_set.h"
#include "tests/images/fixture.h"

namespace gradwire {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

constexpr ImageShape kSmall{4, 6, 3};

std::string SomePng(uint64_t seed, ImageShape shape = kSmall) {
  return PngOf(shape, SomePixels(shape, seed));
}

class ImageFolder : public WithImageData {
 protected:
  std::vector<float> ValuesIn(const std::string& file) {
    Reading fresh;
    return ValuesOf(*OpenImageFiles({folder.Write("one", file)}, {0}, fresh), 0);
  }
  void WriteImages(std::initializer_list<const char*> names) {
    for (const char* name : names) folder.Write(name, SomePng(++seed));
  }

  uint64_t seed = 0;
};

TEST_F(ImageFolder, OrdersClassesByTheirBytesOrAsNumbers) {
  WriteImages({"a/ant/1.png", "a/\xc3\xa4r/1.png", "a/Zebra/1.png", "b/10/1.png", "b/9/1.png"});
  EXPECT_THAT(Open("a").schema.class_names(), ElementsAre("Zebra", "ant", "\xc3\xa4r"));
  EXPECT_EQ(Open("a").schema.format(), "image folder");
  EXPECT_THAT(Open("b").schema.class_names(), ElementsAre("9", "10"));
  EXPECT_THAT(LabelsOf(*Open("b").train), ElementsAre(1, 0));
}

TEST_F(ImageFolder, PassesOverHiddenAndForeignFilesAndGoesByContent) {
  WriteImages({"cat/a.JPEG", "cat/deeper/b", "dog/a.png", ".ipynb_checkpoints/a.png",
               "cat/.ipynb_checkpoints/a.png", "__MACOSX/cat/a.png"});
  for (const char* name : {"cat/._a.JPEG", "dog/Thumbs.db", ".DS_Store"})
    folder.Write(name, "junk");
  const DataSplits data = Open("");
  EXPECT_THAT(LabelsOf(*data.train), ElementsAre(0, 0, 1));
  EXPECT_THAT(data, HasNote("(1 in all): 'dog/Thumbs.db'"));
}

TEST_F(ImageFolder, KeepsLabelsWhenTheTestSplitLacksAClass) {
  WriteImages({"Train/a/1.png", "Train/b/1.png", "Train/c/1.png", "val/c/1.png"});
  EXPECT_THAT(LabelsOf(*Open("").test), ElementsAre(2));
  EXPECT_THAT(Open(""), HasNote("The test split is 'val'"));
  WriteImages({"test/b/1.png"});
  EXPECT_THAT(LabelsOf(*Open("").test), ElementsAre(1));
  EXPECT_THAT(Open(""), HasNote("The validation split is 'val'"));
  WriteImages({"test/d/1.png"});
  ExpectRefused("", "test/d/1.png' is of the class 'd', which the training data lacks");
}

TEST_F(ImageFolder, TellsAClassCalledTrainFromASplit) {
  WriteImages({"a/bus/1.png", "a/train/1.png", "b/train/1.png", "b/test/1.png"});
  EXPECT_THAT(Open("a").schema.class_names(), ElementsAre("bus", "train"));
  ExpectRefused("b", "put each class's images in a subfolder");
}

TEST_F(ImageFolder, ReadsEveryKindOfPng) {
  EXPECT_EQ(ValuesIn(PngOf({1, 2, 1}, "\x10\xf0")), Over255("\x10\xf0"));
  EXPECT_EQ(ValuesIn(PngOf({1, 2, 1}, "\x40\x40\xff\xff", 16)), Over255("\x40\xff"));
  EXPECT_THAT(ValuesIn(PngOf({1, 2, 1}, "\x40", 1)), ElementsAre(0, 1));
  EXPECT_EQ(ValuesIn(PngOf({1, 1, 1}, "\x01", 8, false, "abcdef")), Over255("def"));
  const std::string pixels = SomePixels({9, 9, 3}, 1);
  EXPECT_EQ(ValuesIn(PngOf({9, 9, 3}, pixels, 8, true)), Over255(pixels));
}

TEST_F(ImageFolder, ReadsGreyColourProgressiveAndCmykJpegs) {
  const auto near = [](const char* pixels) { return Pointwise(FloatNear(0.01F), Over255(pixels)); };
  EXPECT_THAT(ValuesIn(JpegOf({1, 1, 1}, "\x70")), near("\x70"));
  EXPECT_THAT(ValuesIn(JpegOf({1, 1, 3}, "\xc0\x40\x20")), near("\xc0\x40\x20"));
  EXPECT_THAT(ValuesIn(JpegOf({1, 1, 3}, "\xc0\x40\x20", true)), near("\xc0\x40\x20"));
  EXPECT_THAT(ValuesIn(JpegOf({1, 1, 4}, "\xc0\x40\x20\x80")), near("\x60\x20\x10"));
}

TEST_F(ImageFolder, ResizesMixedImagesExactlyAsFitImagesDoes) {
  const auto odd = folder.Write("a/odd.png", SomePng(9, {7, 5, 1}));
  WriteImages({"b/1.png", "b/2.png"});
  Reading fresh;
  const auto alone = OpenImageFiles({odd}, {0}, fresh);
  const DataSplits commonest = Open("");
  EXPECT_EQ(ValuesOf(*commonest.train, 0), ValuesOf(*FitImages(alone, kSmall), 0));
  EXPECT_THAT(commonest, HasNote("1 of 3 images is resized to 4x6"));

  Reading settled{.schema = commonest.schema, .settled = true};
  EXPECT_EQ(ValuesOf(*OpenImageFiles({odd}, {0}, settled), 0), ValuesOf(*commonest.train, 0));

  reading.wanted = {8, 8, 1};
  EXPECT_EQ(ValuesOf(*Open("").train, 0), ValuesOf(*FitImages(alone, {8, 8, 1}), 0));
}

TEST_F(ImageFolder, TurnsColourToGreyForAGreySchema) {
  reading.Settle({1, 1, 1});
  const auto red = folder.Write("red", PngOf({1, 1, 3}, std::string("\xff\0\0", 3)));
  EXPECT_THAT(ValuesOf(*OpenImageFiles({red}, {0}, reading), 0), ElementsAre(76 / 255.0F));
}

TEST_F(ImageFolder, NamesOrSkipsEachBadImage) {
  WriteImages({"a/1.png", "b/2.png"});
  const uint64_t clean = Open("").train->fingerprint();
  const std::string jpeg = JpegOf({32, 32, 3}, SomePixels({32, 32, 3}, 1));
  std::string flipped = SomePng(1);
  flipped[flipped.size() - 20] ^= 1;
  std::string vast = SomePng(1);
  vast[17] = vast[21] = 1;  // adds 65,536 to the width and the height
  const uint32_t crc = crc32(0, reinterpret_cast<const Bytef*>(&vast[12]), 17);
  for (int i = 0; i < 4; ++i) vast[29 + i] = static_cast<char>(crc >> (24 - 8 * i));
  for (const auto& [bytes, words] : std::vector<std::pair<std::string, std::string>>{
           {"", "is empty"},
           {"<html>", "is neither a JPEG nor a PNG"},
           {jpeg.substr(0, jpeg.size() - 200), "is a JPEG that is cut short"},
           {SomePng(1).substr(0, 60), "is a PNG that is cut short"},
           {flipped, "is a damaged PNG"},
           {vast, "is 65540x65542, over the limit"}}) {
    folder.Write("a/bad.jpg", bytes);
    reading.skip_bad = false;
    ExpectRefused("", "a/bad.jpg' " + words);
    reading.skip_bad = true;
    EXPECT_EQ(Open("").skipped, 1);
    EXPECT_EQ(Open("").train->fingerprint(), clean);
  }
}

TEST_F(ImageFolder, HasAFingerprintOfItsContentAlone) {
  WriteImages({"x/a/1.png", "x/b/2.png"});
  seed = 0;
  WriteImages({"y/a/other.png", "y/b/names.png"});
  EXPECT_EQ(Open("x").train->fingerprint(), Open("y").train->fingerprint());
  WriteImages({"y/b/names.png"});
  EXPECT_NE(Open("x").train->fingerprint(), Open("y").train->fingerprint());
}

class StreamedImages : public WithImageData {
 protected:
  StreamedImages() {
    for (int i = 0; i < 8; ++i) files.push_back(SomePng(i));
  }
  ImageOrigin Origin() {
    return {[](uint64_t i) { return "image " + std::to_string(i); },
            [this](uint64_t i) { return StoredImage{.bytes = files[i]}; }};
  }
  std::shared_ptr<const Dataset> Build(ImageOrigin origin, size_t kept) {
    ImageSetBuilder images(std::move(origin), reading, kept * kSmall.size());
    for (size_t i = 0; i < files.size(); ++i) images.Add(i, {.bytes = files[i]});
    return std::move(images).Finish(std::vector<int32_t>(files.size()));
  }

  std::vector<std::string> files;
};

TEST_F(StreamedImages, AreTheSameKeptOrNotOnAnyThread) {
  const uint64_t all_kept = Build(Origin(), 8)->fingerprint();
  for (const auto& data : {Build(Origin(), 3), Build({.name = Origin().name}, 3)}) {
    EXPECT_EQ(data->fingerprint(), all_kept);
    std::vector<std::future<std::vector<float>>> reads(8);
    for (int i = 0; i < 8; ++i) reads[i] = std::async([&data, i] { return ValuesOf(*data, i); });
    for (int i = 0; i < 8; ++i) EXPECT_EQ(reads[i].get(), Over255(SomePixels(kSmall, i)));
  }
}

TEST_F(StreamedImages, AreReadAgainOnlyPastTheBudget) {
  const auto data = Build(Origin(), 3);
  std::ranges::fill(files, SomePng(0, {2, 2, 3}));
  EXPECT_EQ(ValuesOf(*data, 2), Over255(SomePixels(kSmall, 2)));
  EXPECT_THAT([&] { ValuesOf(*data, 3); }, FailsWith(kExitBadInput, "image 3 has changed"));
}

TEST_F(StreamedImages, ShowDamageWhenReadOrAtOnceIfItIsToBeSkipped) {
  files[5].resize(60);
  const auto data = Build(Origin(), 0);
  EXPECT_THAT([&] { ValuesOf(*data, 5); },
              FailsWith(kExitBadInput, "image 5 is a PNG that is cut"));
  reading.skip_bad = true;
  EXPECT_THROW(Build(Origin(), 0), BadExample);
}

}  // namespace
}  // namespace gradwire
