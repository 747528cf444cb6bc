// Input that is no rule file, or is too much for one.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "fusible/context.h"

namespace fusible {
namespace {

constexpr const char* too_deep = "brackets nest too deeply: the limit, which counts each 'if' too, is 256";

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

/// The message of the first error, after its place if it has one.
std::string first_error(const std::string& text) {
  try {
    Context().load_text(text, "bad.fuse", {.standard_rules = false});
    return "no error";
  } catch (const Error& error) {
    const Diagnostic& first = error.diagnostics().at(0);
    return first.span.file ? first.span.location() + ": " + first.message : first.message;
  }
}

TEST(Limits, OnlyUtf8IsText) {
  EXPECT_EQ(first_error("# caf\xe9\n"), "bad.fuse:1:6: the file is not UTF-8 text: byte 0xe9 stands here");
  EXPECT_EQ(first_error({"op\0", 3}), "bad.fuse:1:3: the file is not UTF-8 text: byte 0x00 stands here");
  EXPECT_EQ(first_error("\xff\xfeo"), "bad.fuse: the file is UTF-16 text; save it as UTF-8");
  EXPECT_EQ(first_error(""), "no error");
}

TEST(Limits, AFileHasALargestSize) {
  EXPECT_EQ(first_error(std::string((64U << 20U) + 1, ' ')), "bad.fuse: a .fuse file may hold at most 64 MiB");
  EXPECT_EQ(first_error(std::string(2'000'001, '(')), "bad.fuse: a .fuse file may hold at most 2000000 tokens");
  EXPECT_THAT([] { Context().load("/dev/zero"); }, testing::ThrowsMessage<Error>(testing::HasSubstr("at most 64 MiB")));
}

TEST(Limits, NoNestingOverflowsTheStack) {
  constexpr int many = 200'000;
  constexpr int enough = 5'000;
  const auto message = [](const std::string& text) {
    const std::string error = first_error(text);
    return error.substr(error.find(' ') + 1);
  };
  EXPECT_EQ(message("op f(x) = " + repeated("(", many) + "x" + repeated(")", many)), too_deep);
  for (const char* opener : {"[", "exp(", "x[", "x: [", "if ", "if x then x else "}) {
    EXPECT_EQ(message("op f(x) = " + repeated(opener, enough)), too_deep) << opener;
  }
  EXPECT_EQ(message("graph () {" + repeated("region r() {", enough)), too_deep);
  for (const char* link : {"-", "not ", "x + ", "x ** ", "1 < "}) {
    EXPECT_EQ(message("op f(x) = " + repeated(link, enough) + "x"),
              "an expression may nest at most 256 operations deep")
        << link;
  }
  EXPECT_EQ(message("op f(x) = x" + repeated("[0]", enough)), "an expression may nest at most 256 operations deep");
  EXPECT_EQ(first_error("op f(x) = " + repeated("(", 200) + "x" + repeated(" + 1)", 200)), "no error");
}

TEST(Limits, AnOpCannotExpandWithoutBound) {
  std::string text = "op f0(x) = exp(x)\n";
  for (int i = 1; i < 40; ++i) text += fmt::format("op f{0}(x) = f{1}(x) * f{1}(x + 1)\n", i, i - 1);
  EXPECT_EQ(first_error(text), "bad.fuse:15:4: 'f14' expands too far: the limits are 100000 operations, 600 deep");
}

TEST(Limits, ListsAndMatchesHaveALargestLength) {
  EXPECT_EQ(first_error("option a = range(1000000000000)"),
            "bad.fuse:1:12: a computed list may hold at most 65536 items");
  EXPECT_EQ(first_error("rule r { match {" + repeated(" _ = exp(x)", 257) + " } fuse }"),
            "bad.fuse:1:10: a match has from 1 to 256 lines");
}

TEST(Limits, OnlyTheFirstErrorsAreShown) {
  const auto shows = [](std::size_t count) {
    return testing::Throws<Error>(testing::Property(&Error::diagnostics, testing::SizeIs(count)));
  };
  EXPECT_THAT([] { Context().load_text(repeated("op $\n", 1000)); }, shows(50));
  EXPECT_THAT([] { Context().load_text("option a = [" + repeated("_, ", 5000) + "]"); }, shows(1000 + 1));
}

}  // namespace
}  // namespace fusible
