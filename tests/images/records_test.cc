// TFRecord, LMDB and CIFAR's binary files.
#include <fmt/core.h>

#include "data/images/record_scan.h"
#include "data/images/stored_image.h"
#include "tests/images/fixture.h"

namespace gradwire {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

constexpr ImageShape kCifar{32, 32, 3};
constexpr ImageShape kTiny{2, 2, 3};

NamedFeatures PngExample(int label, const char* image_key = "image", const char* key = "label") {
  return {{image_key, PngOf(kTiny, SomePixels(kTiny, label))}, {key, OneNumber(label)}};
}

std::string CifarRecords(std::initializer_list<std::string> labels) {
  std::string file;
  for (const std::string& label : labels) file += label + SomePixels(kCifar, file.size());
  return file;
}

using Formats = WithImageData;
using TfRecord = WithImageData;
using Lmdb = WithImageData;
using Cifar = WithImageData;

TEST_F(Formats, AllGiveTheSameFloatsAndLabelsForTheSamePixels) {
  std::string idx = IdxBytes(0x08, {6, 32, 32, 3}, {});
  std::string cifar;
  std::vector<NamedFeatures> examples;
  std::vector<std::string> datums;
  for (int i = 0; i < 6; ++i) {
    const std::string pixels = SomePixels(kCifar, i);
    idx += pixels;
    cifar += static_cast<char>(i / 2) + AsPlanes(pixels, 3);
    folder.Write(fmt::format("png/{}/{}.png", i / 2, i), PngOf(kCifar, pixels));
    examples.push_back({{"image", PngOf(kCifar, pixels)}, {"label", OneNumber(i / 2)}});
    std::string bgr = pixels;
    for (size_t at = 0; at < bgr.size(); at += 3) std::swap(bgr[at], bgr[at + 2]);
    datums.push_back(RawDatum(kCifar, bgr, i / 2));
  }
  folder.Write("idx/train-images", idx);
  folder.Write("idx/train-labels", IdxBytes(0x08, {6}, {0, 0, 1, 1, 2, 2}));
  folder.Write("cifar", cifar);
  folder.Write("records", RecordsOf(examples));
  WriteLmdb(folder / "lmdb", datums);
  std::vector<std::string> formats;
  for (const char* name : {"idx", "cifar", "png", "records", "lmdb"}) {
    const DataSplits data = Open(name);
    formats.push_back(data.schema.format());
    EXPECT_EQ(data.train->shape(), kCifar) << name;
    EXPECT_THAT(LabelsOf(*data.train), ElementsAre(0, 0, 1, 1, 2, 2)) << name;
    for (int i = 0; i < 6; ++i) {
      EXPECT_EQ(ValuesOf(*data.train, i), Over255(SomePixels(kCifar, i))) << name;
    }
  }
  EXPECT_THAT(formats,
              ElementsAre("IDX", "CIFAR-10 binary", "image folder", "TFRecord", "Caffe LMDB"));
}

TEST_F(TfRecord, MasksItsChecksumAsTensorFlowDoes) {
  EXPECT_EQ(MaskedCrc32c("123456789"), 0xc78ab0e5);
}

TEST_F(TfRecord, IsFoundInAnyPackingWithoutAnEnding) {
  const std::string file = RecordsOf({PngExample(1), PngExample(0)});
  folder.Write("plain", file);
  for (const char* packing : {"gzip", "zlib", "xz", "bzip2", "zstd"}) {
    const std::string packed = PackedWith(packing, file);
    folder.Write(packing, packed);
    EXPECT_EQ(Open(packing).train->fingerprint(), Open("plain").train->fingerprint()) << packing;
    folder.Write(packing, packed.substr(0, packed.size() - 3));
    ExpectRefused(packing, "cut short");
  }
}

TEST_F(TfRecord, IsNotTakenForGzipWhenItsFirstLengthSpellsThat) {
  EXPECT_TRUE(StartsLikeRecords(folder.Write("a", FramedRecord(std::string(0x8b1f, 'a')))));
}

TEST_F(TfRecord, JoinsShardsAndRefusesASetThatLacksSome) {
  folder.Write("set-train-00001-of-00003", RecordsOf({PngExample(1)}));
  folder.Write("set-train-00000-of-00003", RecordsOf({PngExample(2), PngExample(0)}));
  folder.Write("validation-00000-of-00001", RecordsOf({PngExample(1)}));
  folder.Write("dataset_info.json", "{}");
  for (const char* name : {"", "set-train-00001-of-00003"})
    ExpectRefused(name,
                  "only 2 of the 3 shards 'set-train-*-of-00003'; fetch the others again, or pass "
                  "--skip_bad");
  reading.skip_bad = true;
  EXPECT_THAT(LabelsOf(*Open("").train), ElementsAre(2, 0, 1));
  EXPECT_THAT(LabelsOf(*Open("").test), ElementsAre(1));
  EXPECT_THAT(LabelsOf(*Open("set-train-00001-of-00003").train), ElementsAre(2, 0, 1));
  EXPECT_THAT(Open(""), HasNote("only 2 of the 3 shards"));
}

TEST_F(TfRecord, CountsImageNetsLabelsFromOneInBothSplits) {
  const auto example = [](int label) {
    return PngExample(label, "image/encoded", "image/class/label");
  };
  folder.Write("train.tfrecord", RecordsOf({example(3), example(1)}));
  folder.Write("test.tfrecord", RecordsOf({example(2)}));
  const DataSplits data = Open("");
  EXPECT_THAT(LabelsOf(*data.train), ElementsAre(2, 0));
  EXPECT_THAT(LabelsOf(*data.test), ElementsAre(1));
  EXPECT_THAT(data.schema.class_names(), ElementsAre("1", "2", "3"));
}

TEST_F(TfRecord, ReadsRawPixelsAndListsInTheirStatedOrSquareShape) {
  const std::string pixels = SomePixels(kTiny, 1);
  const std::vector<float> floats = Over255(pixels);
  std::vector<int64_t> integers;
  for (const char pixel : pixels) integers.push_back(static_cast<uint8_t>(pixel));
  const std::string float_bytes(reinterpret_cast<const char*>(floats.data()), 4 * floats.size());
  for (const FeatureValues& values :
       std::vector<FeatureValues>{pixels, floats, integers, float_bytes}) {
    NamedFeatures example = {{"image_raw", values}, {"label", OneNumber(1)}};
    folder.Write("square", RecordsOf({example}));
    example.insert(example.end(), {{"height", OneNumber(1)}, {"width", OneNumber(4)}});
    folder.Write("stated", RecordsOf({example}));
    EXPECT_EQ(Open("square").train->shape(), kTiny);
    EXPECT_THAT(Open("square"), HasNote("taken as 2x2x3"));
    EXPECT_EQ(Open("stated").train->shape(), (ImageShape{1, 4, 3}));
    for (const char* name : {"square", "stated"}) EXPECT_EQ(ValuesOf(*Open(name).train, 0), floats);
  }
  folder.Write("vector", RecordsOf({{{"x", floats}, {"y", OneNumber(0)}}}));
  EXPECT_EQ(Open("vector").train->shape(), (ImageShape{1, 1, 12}));
  folder.Write("odd", RecordsOf({{{"image_raw", "12345"}, {"label", OneNumber(0)}}}));
  reading.value_type = "uint8";
  ExpectRefused("odd", "no keys 'height' and 'width'");
}

TEST_F(TfRecord, TakesTheLabelThatTheFlagNames) {
  std::vector<NamedFeatures> examples = {PngExample(0), PngExample(1)};
  examples[0].emplace_back("kind", "wolf");
  examples[1].emplace_back("kind", "bear");
  folder.Write("a", RecordsOf(examples));
  reading.label = "kind";
  EXPECT_THAT(LabelsOf(*Open("a").train), ElementsAre(1, 0));
  EXPECT_THAT(Open("a").schema.class_names(), ElementsAre("bear", "wolf"));
  reading.label = "sort";
  ExpectRefused("a",
                "has no label 'sort'; give --label one of its keys, which are 'image', 'kind'");
}

TEST_F(TfRecord, WithAKeyForEachColumnReadsAsTheSameCsvDoes) {
  const auto row = [](float mass, const char* island, int label) {
    return NamedFeatures{
        {"island", island}, {"label", OneNumber(label)}, {"mass", std::vector{mass}}};
  };
  std::vector<NamedFeatures> rows = {row(0, "x", 1), row(1.5, "y", 0), row(4, "x", 0)};
  rows[0].pop_back();
  folder.Write("records", RecordsOf(rows));
  folder.Write("a.csv", "island,label,mass\nx,1,\ny,0,1.5\nx,0,4\n");
  reading.label = "label";
  EXPECT_EQ(Open("records").train->fingerprint(), Open("a.csv").train->fingerprint());
}

TEST_F(TfRecord, NamesOrSkipsEachBadRecord) {
  const std::string first = RecordsOf({PngExample(0)});
  const std::string last = RecordsOf({PngExample(2)});
  const auto flipped = [&](size_t at) {
    std::string record = first;
    record[at] ^= 1;
    return record;
  };
  const std::string vast_length("\0\0\0\0\0\1\0\0", 8);
  for (const auto& [record, words] : std::vector<std::pair<std::string, std::string>>{
           {flipped(20), "fails its checksum"},
           {flipped(1), "has a length that fails its checksum"},
           {FramedRecord(vast_length).substr(kRecordHeaderBytes), "declares 1099511627776 bytes"},
           {FramedRecord("text"), "is no tf.train.Example"},
           {RecordsOf({PngExample(-1)}), "has the label -1"},
           {RecordsOf({{{"label", OneNumber(1)}}}), "has no 'image'"}}) {
    const fs::path path = folder.Write("a", fmt::format("{}{}{}", first, record, last));
    reading.skip_bad = false;
    ExpectRefused("a", fmt::format("record 2 (at byte {}) of data file '{}' {}", first.size(),
                                   path.string(), words));
    reading.skip_bad = true;
    EXPECT_EQ(Open("a").skipped, 1);
    EXPECT_THAT(LabelsOf(*Open("a").train), ElementsAre(0, 2));
  }
}

TEST_F(TfRecord, FindsARecordAgainByItsOffset) {
  const fs::path path = folder.Write("a", FramedRecord("one") + FramedRecord("two"));
  EXPECT_EQ(RecordAt(path, FramedRecord("one").size()), "two");
  EXPECT_THROW(RecordAt(path, 1), BadExample);
}

TEST_F(Lmdb, ReadsADeepSortedTreeInAReadOnlyFolderAndHoldsOutEveryClass) {
  std::vector<std::string> datums(1000);
  for (int i = 0; i < 1000; ++i)
    datums[i] = RawDatum({20, 20, 3}, SomePixels({20, 20, 3}, i), i / 500);
  const fs::path database = WriteLmdb(folder / "db", datums);
  fs::permissions(database, fs::perms::owner_read | fs::perms::owner_exec);
  reading.channel_order = "rgb";
  const DataSplits data = Open("db");
  reading.hold_out.test_share = 0.1;
  EXPECT_THAT(LabelsOf(*Open("db/data.mdb").test), testing::IsSupersetOf({0, 1}));
  fs::permissions(database, fs::perms::owner_all);
  EXPECT_EQ(std::distance(fs::directory_iterator(database), {}), 1);
  ASSERT_EQ(data.train->size(), 1000);
  EXPECT_EQ(ValuesOf(*data.train, 777), Over255(SomePixels({20, 20, 3}, 777)));
}

TEST_F(Lmdb, ReadsFloatAndEncodedDatumsAndPairsOfDatabases) {
  using std::string_literals::operator""s;
  // 2 channels of 1x2, label 1, and then 1, 2, 0.5 and -2.
  WriteLmdb(folder / "floats", {"\x08\x02\x10\x01\x18\x02\x28\x01"
                                "\x35\0\0\x80\x3f\x35\0\0\0\x40\x35\0\0\0\x3f\x35\0\0\0\xc0"s});
  EXPECT_THAT(ValuesOf(*Open("floats").train, 0), ElementsAre(1, 0.5, 2, -2));
  const std::string png = PngOf({1, 1, 3}, "abc");
  const std::string datum = "\x22"s + static_cast<char>(png.size()) + png + "\x28\x03\x38\x01";
  WriteLmdb(folder / "pair/my_train_lmdb", {datum, datum});
  const fs::path test = WriteLmdb(folder / "elsewhere", {datum});
  folder.Write("pair/my_test_lmdb/data.mdb.gz", Gzipped(Contents(test / "data.mdb")));
  EXPECT_THAT(LabelsOf(*Open("pair").train), ElementsAre(3, 3));
  EXPECT_EQ(ValuesOf(*Open("pair").test, 0), Over255("abc"));
}

TEST_F(Lmdb, NamesOrSkipsValuesThatAreNoDatumAndRefusesADamagedTree) {
  const std::string good = RawDatum(kTiny, SomePixels(kTiny, 0), 1);
  WriteLmdb(folder / "db", {good, "60000", RawDatum(kTiny, "abc", 0), good});
  ExpectRefused("db", "the record '00000001' (at byte ");
  ExpectRefused("db", "is no Caffe Datum");
  reading.skip_bad = true;
  EXPECT_EQ(Open("db").skipped, 2);
  EXPECT_THAT(Open("db"), HasNote("has 3 values for a shape of 2x2x3"));
  std::string file = Contents(folder / "db/data.mdb");
  folder.Write("cut", file.substr(0, file.size() - 1));
  ExpectRefused("cut", "is cut short of page 2");
  file[file.size() / 3 * 2] ^= 1;
  folder.Write("altered", file);
  ExpectRefused("altered", "is damaged in page 2");
}

TEST_F(Cifar, JoinsItsBatchesAndNamesItsClasses) {
  folder.Write("data_batch_2.bin.gz", Gzipped(CifarRecords({"\1"})));
  folder.Write("data_batch_1.bin", CifarRecords({"\2", "\2"}));
  folder.Write("test_batch.bin", CifarRecords({"\1"}));
  folder.Write("batches.meta.txt", "airplane\nautomobile\nbird\n\n");
  const DataSplits data = Open("");
  EXPECT_THAT(LabelsOf(*data.train), ElementsAre(2, 2, 1));
  EXPECT_THAT(LabelsOf(*data.test), ElementsAre(1));
  EXPECT_THAT(data.schema.class_names(), ElementsAre("airplane", "automobile", "bird"));
}

TEST_F(Cifar, HundredHasFineAndCoarseLabels) {
  folder.Write("train.bin", CifarRecords({"\3\x63", "\x13\5"}));
  folder.Write("test.bin", CifarRecords({"\4\7"}));
  EXPECT_THAT(LabelsOf(*Open("").train), ElementsAre(99, 5));
  reading.label = "coarse";
  EXPECT_THAT(LabelsOf(*Open("").train), ElementsAre(3, 19));
  EXPECT_THAT(LabelsOf(*Open("").test), ElementsAre(4));
}

TEST_F(Cifar, NamesOrSkipsABadLabelAndACutRecord) {
  const std::string file = CifarRecords({"\1", "\x0a", "\2"});
  folder.Write("label.bin", file);
  folder.Write("cut.bin", CifarRecords({"\1", "\2"}).substr(0, 5000));
  ExpectRefused("label.bin", "record 2 (at byte 3073)");
  ExpectRefused("cut.bin", "cut.bin' is cut short");
  reading.skip_bad = true;
  folder.Write("last.bin", file.substr(file.size() - 3073));
  EXPECT_EQ(ValuesOf(*Open("label.bin").train, 1), ValuesOf(*Open("last.bin").train, 0));
  EXPECT_EQ(Open("cut.bin").skipped, 1);
}

TEST_F(Cifar, PythonVersionIsToldApart) {
  const std::string pickle =
      "\x80\x02}q\x01(U\x0b"
      "batch_label";
  folder.Write("py/data_batch_1", pickle);
  folder.Write("py.tgz",
               ArchiveOf({{"c/data_batch_1", pickle}, {"c/test_batch", pickle}}, "pax", "gzip"));
  for (const char* name : {"py", "py/data_batch_1", "py.tgz"})
    ExpectRefused(name, "give the binary version");
}

}  // namespace
}  // namespace gradwire
