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
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(TextOf(Utf16Bytes(u"\ufeffa: é€😀\r\n\r\nb\r\n", big_endian)), text);
    EXPECT_EQ(TextOf(Utf16Bytes(u"a: é€😀\n\nb\n", big_endian)), text);
  }
  EXPECT_EQ(TextOf(""), "");
}

TEST_F(WholeFile, IsRefusedIfItIsNotText) {
  const char16_t lone_surrogate[] = {u'a', 0xd83d, u'b', 0};
  for (const std::string& bytes : {std::string("abc\0def", 7), Utf16Bytes(u"ab", false) + "c",
                                   Utf16Bytes(lone_surrogate, true)}) {
    EXPECT_THAT([&] { TextOf(bytes); }, FailsWith(kExitBadInput, "is not a text file"));
  }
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
