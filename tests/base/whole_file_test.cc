#include "common/files/whole_file.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace gradwire {
namespace {

class WholeFile : public testing::Test {
 protected:
  std::string TextOf(const std::string& bytes) {
    return ReadTextFile(folder.Write("file", bytes), "config file", 100);
  }
  void ExpectOnlyTheFileWith(const std::string& bytes) {
    EXPECT_EQ(Contents(file), bytes);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  }

  TempFolder folder;
  const std::filesystem::path file = folder / "file";
};

std::string Utf16Bytes(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST_F(WholeFile, IsReplacedByItsPartsInOrder) {
  WriteFileAtomically(file, {"something longer"});
  WriteFileAtomically(file, {"one", "", "two"});
  ExpectOnlyTheFileWith("onetwo");
}

TEST_F(WholeFile, StaysAsItWasWhenSpaceRunsOut) {
  WriteFileAtomically(file, {"old"});
  rlimit normal{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &normal), 0);
  const rlimit tight{1 << 20, normal.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  EXPECT_THAT([&] { WriteFileAtomically(file, {std::string(2 << 20, 'x')}); },
              FailsWith(kExitJobFailed, "free some space"));
  setrlimit(RLIMIT_FSIZE, &normal);
  std::signal(SIGXFSZ, handler);
  ExpectOnlyTheFileWith("old");
}

TEST_F(WholeFile, StaysAsItWasWhenTheCheckFails) {
  WriteFileAtomically(file, {"old"});
  const auto refuse = [](const std::filesystem::path& path) {
    throw JobError("saw {}", Contents(path));
  };
  EXPECT_THAT([&] { WriteFileAtomically(file, {"new"}, refuse); },
              FailsWith(kExitJobFailed, "saw new"));
  ExpectOnlyTheFileWith("old");
}

TEST_F(WholeFile, IsNamedWhenItsFolderIsMissing) {
  EXPECT_THAT([&] { WriteFileAtomically(folder / "gone/file", {"x"}); },
              FailsWith(kExitJobFailed, "gone/file': no such file"));
}

TEST_F(WholeFile, ReadsAsTheSameTextHoweverItWasSaved) {
  const std::string text = "a: é€😀\n\nb\n";
  EXPECT_EQ(TextOf(text), text);
  EXPECT_EQ(TextOf("\xef\xbb\xbf" + text), text);
  EXPECT_EQ(TextOf("a: é€😀\r\n\r\nb\r\n"), text);
  EXPECT_EQ(TextOf("a: é€😀\r\rb\r"), text);
  EXPECT_EQ(TextOf(""), "");
}

TEST_F(WholeFile, IsRefusedIfItIsNotUtf8) {
  for (const std::string& bytes :
       {std::string("abc\0def", 7), Utf16Bytes(u"ab", false), Utf16Bytes(u"\ufeffab", true),
        std::string("caf\xe9"), std::string("cut \xe2\x82")}) {
    EXPECT_THAT([&] { TextOf(bytes); }, FailsWith(kExitBadInput, "save it as UTF-8"));
  }
  EXPECT_THAT([&] { TextOf("a\nb\n\xa3\n"); }, FailsWith(kExitBadInput, "line 3 has other bytes"));
}

TEST(DecodeText, TakesAnyEncodingByItsName) {
  const auto decoded = [](const std::string& bytes, const char* encoding) {
    return DecodeText(bytes, encoding, "file", "mend it");
  };
  EXPECT_EQ(decoded("\xa3\xf3"
                    "d\x9f\r\n",
                    "cp1250"),
            "Łódź\n");
  EXPECT_EQ(decoded("\xe0", "cp1255"), "א");  // iconv holds it back, in case a vowel follows
  EXPECT_EQ(decoded(std::string(100'000, '\x80'), "cp1252").size(), 300'000);
  for (const bool big_endian : {false, true})
    EXPECT_EQ(decoded(Utf16Bytes(u"\ufeffé€😀\r\n", big_endian), "utf-16"), "é€😀\n");
  EXPECT_THAT([&] { decoded("\x81", "cp1252"); }, FailsWith(kExitBadInput, "is not cp1252 text"));
  EXPECT_THAT([&] { decoded("a", "polish"); }, FailsWith(kExitBadInput, "'polish' is not known"));
}

TEST_F(WholeFile, IsRefusedPastTheSizeLimit) {
  EXPECT_EQ(TextOf(std::string(100, 'x')).size(), 100);
  EXPECT_THAT([&] { TextOf(std::string(101, 'x')); }, FailsWith(kExitBadInput, "limit of 100"));
}

TEST_F(WholeFile, MustBeARegularFile) {
  const auto read_it = [&] { ReadTextFile(file, "config file", 100); };
  EXPECT_THAT(read_it, FailsWith(kExitBadInput, "cannot read config file '" + file.string()));
  ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
  EXPECT_THAT(read_it, FailsWith(kExitBadInput, "is a pipe"));
  std::filesystem::remove(file);
  std::filesystem::create_directory(file);
  EXPECT_THAT(read_it, FailsWith(kExitBadInput, "is a folder"));
}

TEST(WriteFileAtomically, WritesALargeFileFromPartsOfAnySize) {
  const TempFolder folder;
  std::string middle;
  while (middle.size() < 17'000'000) middle += std::to_string(middle.size());
  WriteFileAtomically(folder / "large", {"first", middle, "", "last"});
  EXPECT_TRUE(Contents(folder / "large") == "first" + middle + "last");
}

}  // namespace
}  // namespace gradwire
