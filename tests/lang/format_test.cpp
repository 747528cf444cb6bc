#include "syntax/format.h"

#include <algorithm>
#include <random>

#include "golden.h"

namespace fusible {
namespace {

std::string without_spaces(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '\n'; });
  return text;
}

void expect_settled(const std::string& text) {
  const std::string once = formatted("text", text);
  EXPECT_EQ(without_spaces(once), without_spaces(text));
  EXPECT_EQ(formatted("once", once), once);
}

using Formatting = EachFile;

TEST_P(Formatting, GivesTheExpectedText) {
  const std::string text = read_file(GetParam());
  expect_golden(GetParam(), formatted(GetParam(), text));
  expect_settled(text);
}

TEST_P(Formatting, SettlesWhereverBreaksAndCommentsStand) {
  const std::string tidy = formatted(GetParam(), read_file(GetParam()));
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    std::string text;
    bool in_comment = false;
    for (const char c : tidy) {
      in_comment = c == '#' || (in_comment && c != '\n');
      const bool is_gap = !in_comment && (c == ' ' || c == '(' || c == ')' || c == ',');
      if (is_gap && random() % 8 == 0) text += std::array{"\n", "\n\n\n", " # note\n", "\n# note\n\n"}[random() % 4];
      text += c;
    }
    expect_settled(text);
  }
}

INSTANTIATE_TEST_SUITE_P(Files, Formatting, testing::ValuesIn(files_in("lang/format")), file_stem);

TEST(Format, KeepsTheKindOfFile) {
  EXPECT_EQ(formatted("text", "\xef\xbb\xbfop f(x)=x # a\r\n\r\n\r\nop g(x)=x"),
            "\xef\xbb\xbfop f(x) = x  # a\r\n\r\nop g(x) = x\r\n");
  EXPECT_EQ(formatted("text", " \n"), "");
}

}  // namespace
}  // namespace fusible
