// The listings of docs/architecture.md are what the program prints.

#include <gmock/gmock.h>

#include <iterator>
#include <sstream>

#include "support/files.h"
#include "tests/support/cli.h"

namespace pirogue::test {
namespace {

TEST(Listings, AreTrue) {
  const FileBytes page(Path(PIROGUE_SOURCE_DIR) / "docs/architecture.md");
  const std::string_view text = page.view(), opening = "```console\n$ ";
  const TempFolder folder;
  int commands = 0;
  for (size_t at = text.find(opening); at != std::string_view::npos; at = text.find(opening, at + 1)) {
    const size_t command = at + opening.size(), listing = text.find('\n', command) + 1;
    const std::string_view shown = text.substr(listing, text.find("```", listing) - listing);
    std::istringstream line(std::string(text.substr(command, listing - command)));
    const Strings words(std::istream_iterator<std::string>{line}, {});
    if (words[0] == "cat") {
      folder.write(words[1], shown);
    } else {
      EXPECT_EQ(run_cli(folder, {words.begin() + 1, words.end()}).out, shown) << line.str();
      ++commands;
    }
  }
  EXPECT_EQ(commands, 4);
}

}  // namespace
}  // namespace pirogue::test
