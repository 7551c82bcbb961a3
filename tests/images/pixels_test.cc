// Pixels are what a viewer shows, and raw values have one type and one order.
#include <algorithm>
#include <random>

#include <zlib.h>

#include "data/images/image_files.h"
#include "data/images/stored_image.h"
#include "tests/images/fixture.h"

namespace gradwire {
namespace {

using std::string_literals::operator""s;
using testing::ElementsAre;

std::string BigEndian(size_t number, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> 8 * bytes);
  return text;
}

std::string TiffWith(int orientation, bool big_endian) {
  const auto value = static_cast<char>(orientation);
  return big_endian ? "MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0"s + value + "\0\0\0\0\0\0"s
                    : "II*\0\x08\0\0\0\1\0\x12\x01\3\0\1\0\0\0"s + value + "\0\0\0\0\0\0\0"s;
}

std::string WithChunk(std::string png, const std::string& name, const std::string& data) {
  const std::string body = name + data;
  const uLong crc = crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return png.insert(png.find("IDAT") - 4, BigEndian(data.size(), 4) + body + BigEndian(crc, 4));
}

std::string WithExif(std::string jpeg, const std::string& tiff) {
  return jpeg.insert(2, "\xff\xe1" + BigEndian(tiff.size() + 8, 2) + "Exif\0\0"s + tiff);
}

template <typename Number>
std::string BytesAs(const std::vector<float>& values) {
  const std::vector<Number> numbers(values.begin(), values.end());
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

class Pixels : public WithImageData {
 protected:
  std::shared_ptr<const Dataset> Image(const std::string& file) {
    Reading copy = reading;
    return OpenImageFiles({folder.Write("one", file)}, {0}, copy);
  }
  std::vector<float> Shown(const std::string& file) { return ValuesOf(*Image(file), 0); }

  void FollowVersion1(ImageShape shape) {
    reading.Settle(shape);
    reading.schema.clear_version();
  }

  void WriteRecords(const std::vector<std::string>& images, int side = 0) {
    std::vector<NamedFeatures> examples;
    for (const std::string& image : images) {
      examples.push_back({{"image", image}, {"label", OneNumber(std::ssize(examples) % 2)}});
      if (side == 0) continue;
      examples.back().emplace_back("height", OneNumber(side));
      examples.back().emplace_back("width", OneNumber(side));
    }
    folder.Write("records", RecordsOf(examples));
  }
};

TEST_F(Pixels, KeepAllSixteenBitsAlsoAsGreyAndBesideEight) {
  const std::string wide = PngOf({1, 2, 1}, "\x04\x06\x04\x74", 16);
  EXPECT_THAT(Shown(wide), ElementsAre(1030 / 65535.0F, 1140 / 65535.0F));
  folder.Write("set/a/1.png", wide);
  folder.Write("set/b/1.png", PngOf({1, 2, 1}, "ab"));
  EXPECT_EQ(ValuesOf(*Open("set").train, 0), Shown(wide));
  EXPECT_EQ(ValuesOf(*Open("set").train, 1), Over255("ab"));
  reading.Settle({1, 1, 1});
  EXPECT_THAT(Shown(PngOf({1, 1, 3}, "\x03\xe8\0\0\0\0"s, 16)), ElementsAre(299 / 65535.0F));
}

TEST_F(Pixels, LieOverWhiteWhereTheyAreTransparent) {
  EXPECT_EQ(Shown(PngOf({1, 3, 2}, "\0\0\0\xff\0\x80"s)), Over255("\xff\0\x7f"s));
  EXPECT_EQ(Shown(PngOf({1, 2, 4},
                        "abc\xff"
                        "abc\0"s)),
            Over255("abc\xff\xff\xff"));
  EXPECT_THAT(Shown(PngOf({1, 1, 2}, "\0\0\x80\0"s, 16)), ElementsAre(32767 / 65535.0F));
  EXPECT_EQ(Shown(WithChunk(PngOf({1, 2, 1}, "\0\1"s, 8, false, "abcdef"), "tRNS", "\0"s)),
            Over255("\xff\xff\xff"
                    "def"));
  for (const char* name : {"white/a/1.png", "white/b/1.png"})
    folder.Write(name, PngOf({1, 2, 2}, "\xff\xff\0\0"s));
  ExpectRefused("white", "white on a transparent ground");
}

TEST_F(Pixels, StandUprightInEveryOrientation) {
  const std::string png = PngOf({2, 3, 1}, "abcdef");
  int orientation = 0;
  for (const char* upright :
       {"abcdef", "cbafed", "fedcba", "defabc", "adbecf", "daebfc", "fcebda", "cfbead"}) {
    const std::string file = WithChunk(png, "eXIf", TiffWith(++orientation, true));
    EXPECT_EQ(Shown(file), Over255(upright)) << orientation;
    EXPECT_EQ(Image(file)->shape().height, orientation < 5 ? 2 : 3);
  }
  const std::string jpeg = JpegOf({1, 2, 1}, "\x10\xf0");
  const std::vector<float> stored = Shown(jpeg);
  for (const bool big_endian : {false, true}) {
    const std::string photo = WithExif(jpeg, TiffWith(8, big_endian));
    EXPECT_THAT(Shown(photo), ElementsAre(stored[1], stored[0]));
    EXPECT_EQ(Image(photo)->shape(), (ImageShape{2, 1, 1}));
  }
  EXPECT_EQ(Shown(WithExif(jpeg, TiffWith(8, true).substr(0, 13))), stored);
}

TEST_F(Pixels, OfAJpegAreTheSameWithPaddingBeforeItsEnd) {
  const std::string jpeg = JpegOf({16, 16, 3}, SomePixels({16, 16, 3}, 1));
  const std::string padded = std::string(jpeg).insert(jpeg.size() - 2, 64, '\0');
  EXPECT_EQ(Shown(padded), Shown(jpeg));
  EXPECT_THROW(Decoded({.bytes = padded}, Decoding::kVersion1), BadExample);
}

TEST_F(Pixels, StayAsVersion1MadeThemUnderAnotherFingerprint) {
  const std::string plain = PngOf({1, 2, 1}, "ab");
  for (const std::string& file : {plain, PngOf({1, 2, 2}, "a\1b\1"), PngOf({1, 2, 1}, "aabb", 16),
                                  WithChunk(plain, "eXIf", TiffWith(2, true))}) {
    reading = {};
    const uint64_t as_shown = Image(file)->fingerprint();
    FollowVersion1({1, 2, 1});
    EXPECT_EQ(Shown(file), Over255("ab"));
    EXPECT_EQ(Image(file)->fingerprint() == as_shown, file == plain);
  }
}

TEST_F(Pixels, OfACaffeDatabaseBecomeRgbInTheOrderThatTheSchemaRecords) {
  WriteLmdb(folder / "db", {RawDatum({1, 2, 3}, "bgrBGR", 0)});
  EXPECT_EQ(ValuesOf(*Open("db").train, 0), Over255("rgbRGB"));
  EXPECT_EQ(Open("db").schema.channel_order(), "bgr");
  reading.channel_order = "rgb";
  const DataSplits as_stored = Open("db");
  EXPECT_EQ(ValuesOf(*as_stored.train, 0), Over255("bgrBGR"));
  WriteRecords({"abcd"});
  ExpectRefused("records", "--channel_order is for a Caffe database");

  reading = {.schema = as_stored.schema, .settled = true};
  EXPECT_EQ(ValuesOf(*Open("db").train, 0), Over255("bgrBGR"));
  reading = {};
  FollowVersion1({1, 2, 3});
  EXPECT_EQ(ValuesOf(*Open("db").train, 0), Over255("bgrBGR"));
}

TEST_F(Pixels, InRecordsAreFloatsThroughoutWhateverOneValueIs) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (const float scale : {1.0F, 4000.0F}) {
    std::vector<std::vector<float>> all(4, std::vector<float>(64));
    for (auto& image : all) std::ranges::generate(image, [&] { return scale * normal(random); });
    all[0][3] = all[2][3] = 5e-7F;
    for (const int side : {0, 8}) {
      WriteRecords({BytesAs<float>(all[0]), BytesAs<float>(all[1]), BytesAs<float>(all[2]),
                    BytesAs<float>(all[3])},
                   side);
      const DataSplits data = Open("records");
      ASSERT_EQ(data.train->shape(), (ImageShape{8, 8, 1}));
      for (int i = 0; i < 4; ++i) EXPECT_EQ(ValuesOf(*data.train, i), all[i]);
    }
  }
}

TEST_F(Pixels, InRecordsAreOfTheOneTypeThatFits) {
  const std::string pixels = SomePixels({8, 8, 1}, 1);
  const std::vector<float> values = Over255(pixels);
  std::vector<float> whole;
  for (const char pixel : pixels) whole.push_back(static_cast<uint8_t>(pixel));
  // A TensorProto of 8 x 8 floats.
  const std::string tensor =
      "\x08\x01\x12\x08\x12\x02\x08\x08\x12\x02\x08\x08\x22\x80\x02" + BytesAs<float>(values);
  for (const auto& [type, bytes] :
       std::vector<std::pair<std::string, std::string>>{{"uint8", pixels},
                                                        {"int32", BytesAs<int32_t>(whole)},
                                                        {"int64", BytesAs<int64_t>(whole)},
                                                        {"float32", BytesAs<float>(values)},
                                                        {"float64", BytesAs<double>(values)},
                                                        {"", tensor}}) {
    for (const int side : {0, 8}) {
      WriteRecords({bytes, bytes}, side);
      const DataSplits data = Open("records");
      EXPECT_EQ(data.schema.value_type(), type);
      EXPECT_EQ(data.train->shape(), (ImageShape{8, 8, 1})) << type;
      EXPECT_EQ(ValuesOf(*data.train, 1), values) << type;
    }
  }
}

TEST_F(Pixels, InRecordsOfATypeThatCannotBeToldNeedTheFlag) {
  WriteRecords({"ABCDEFGHIJKLMNAB"});  // grey pixels, or four floats
  ExpectRefused("records", "give --value_type uint8, uint16, int32, int64, float32 or float64");
  reading.value_type = "uint8";
  EXPECT_EQ(Open("records").train->shape(), (ImageShape{4, 4, 1}));

  WriteRecords({BytesAs<uint16_t>({0, 1030, 2, 65535})}, 2);
  reading.value_type = "";
  ExpectRefused("records", "--value_type");
  reading.value_type = "uint16";
  EXPECT_THAT(ValuesOf(*Open("records").train, 0),
              ElementsAre(0, 1030 / 65535.0F, 2 / 65535.0F, 1));
}

TEST_F(Pixels, OfAPngInARecordAreDecodedEvenIfItsLengthFillsTheStatedSize) {
  const std::string pixels(100, 'a');
  std::string png = PngOf({10, 10, 1}, pixels);
  ASSERT_LE(png.size(), 100);
  png.resize(100);
  WriteRecords({png}, 10);
  EXPECT_EQ(ValuesOf(*Open("records").train, 0), Over255(pixels));
  FollowVersion1({10, 10, 1});
  EXPECT_EQ(ValuesOf(*Open("records").train, 0), Over255(png));
}

}  // namespace
}  // namespace gradwire
