#include "common/config/command_line.h"

#include <gflags/gflags.h>
#include <gmock/gmock.h>

#include "tests/support/errors.h"

DEFINE_string(greeting, "", "a repeatable flag of the parser's tests");
DEFINE_bool(loud, false, "a switch of the parser's tests");

namespace gradwire {
namespace {

ParsedArguments ParseGreetings(Syntax syntax, const std::vector<std::string>& arguments) {
  const gflags::FlagSaver restore;
  const Command command{
      .name = "greet",
      .flags = {{.title = "Flags", .flags = {{"greeting", "", 'g', "TEXT"}, {"loud", "", 'l'}}}},
      .operands = {"NAME [NAME]", 1, 2},
      .syntax = syntax};
  return ParseFlags(command, arguments).value_or(ParsedArguments());
}

TEST(FlagParsing, OperandsStandAnywhereAndARepeatedFlagKeepsEveryValue) {
  const ParsedArguments parsed = ParseGreetings(
      Syntax::kGflags, {"-g", "a", "-l", "ann", "--greeting=b", "-greeting", "c", "--", "--help"});
  EXPECT_THAT(parsed.operands, testing::ElementsAre("ann", "--help"));
  EXPECT_THAT(parsed.ValuesOf("greeting"), testing::ElementsAre("a", "b", "c"));
}

TEST(FlagParsing, AWrappedCommandKeepsItsOwnFlags) {
  EXPECT_THAT(ParseGreetings(Syntax::kWrapsCommand, {"-g=a", "--", "ls", "-l"}).operands,
              testing::ElementsAre("ls", "-l"));
  EXPECT_THAT([] { ParseGreetings(Syntax::kWrapsCommand, {"ls"}); },
              FailsWith(kExitBadInput, "put -- before the command"));
}

TEST(FlagParsing, LettersCombineInDstatsSyntaxAndANegativeNumberIsAnOperand) {
  const ParsedArguments parsed = ParseGreetings(Syntax::kDstat, {"-lga", "-1", "-g", "b"});
  EXPECT_THAT(parsed.operands, testing::ElementsAre("-1"));
  EXPECT_THAT(parsed.ValuesOf("loud"), testing::ElementsAre("true"));
  EXPECT_THAT(parsed.ValuesOf("greeting"), testing::ElementsAre("a", "b"));
}

TEST(FlagParsing, EachMistakeIsRefusedByName) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> mistakes = {
      {{}, "greet takes NAME [NAME]"},
      {{"a", "b", "c"}, "'c' is one argument too many"},
      {{"a", "-g"}, "-g needs a value"},
      {{"a", "--g=b"}, "no flag --g"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { ParseGreetings(Syntax::kGflags, mistake.first); },
                FailsWith(kExitBadInput, mistake.second));
  }
}

}  // namespace
}  // namespace gradwire
