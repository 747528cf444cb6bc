#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "fusible/diagnostic.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"

namespace fusible {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Diagnostic, CountsCharactersAndAnyLineEnd) {
  const auto file = std::make_shared<const SourceFile>(SourceFile{"a.fuse", "one\r\ntwo\r\t\"é\" bad rest\n"});
  EXPECT_EQ(render({.message = "no", .span = {file, 15, 18}}),
            "a.fuse:3:6: error: no\n"
            "    3 |  \"é\" bad rest\n"
            "      |      ^~~\n");
}

TEST(Files, ReadsWhatWasWritten) {
  const auto path = std::filesystem::path(::testing::TempDir()) / "fusible file.bin";
  const std::string bytes(200'000, '\0');
  write_file(path, bytes);
  EXPECT_EQ(read_file(path), bytes);
  std::filesystem::remove(path);
}

TEST(Files, ErrorsNameTheFileAndTheCause) {
  EXPECT_THAT([] { read_file("absent.fuse"); },
              ThrowsMessage<Error>("absent.fuse: cannot read: No such file or directory"));
  EXPECT_THAT([] { read_file("."); }, ThrowsMessage<Error>(HasSubstr("Is a directory")));
  EXPECT_THAT([] { write_file("absent/out", "x"); }, ThrowsMessage<Error>(HasSubstr("absent/out: cannot write")));
}

TEST(Hash, IsSha256) { EXPECT_EQ(digest("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"); }

TEST(Text, EscapesWhatCouldEndAStringOrSteerATerminal) {
  EXPECT_EQ(quote("a\"b\\\n\x1b"), R"("a\"b\\\n\x1b")");
  EXPECT_EQ(printable("é\x1b[0m"), R"(é\x1b[0m)");
}

TEST(Text, SuggestsOnlyCloseNames) {
  const std::vector<std::string> names{"sigmoid", "sqrt", "sum"};
  EXPECT_EQ(closest_name("sigmiod", names), "sigmoid");
  EXPECT_EQ(closest_name("softmax", names), std::nullopt);
}

}  // namespace
}  // namespace fusible
