#include "support/disk_cache.h"

#include <gmock/gmock.h>

#include "tests/support/temp_folder.h"

namespace pirogue::test {
namespace {

class DiskCacheTest : public testing::Test {
 protected:
  /// Whether the value for `key` had to be made.
  static bool misses(const DiskCache& cache, const std::string& key) {
    bool is_made = false;
    const std::string value = std::string(100, '\0') + key;
    const auto make = [&] {
      is_made = true;
      return std::string(value);
    };
    EXPECT_EQ(cache.find_or(key, make), value);
    return is_made;
  }

  TempFolder folder;
};

TEST_F(DiskCacheTest, KeepsEachKeysValue) {
  const DiskCache cache(folder / "a/b");
  EXPECT_TRUE(misses(cache, "one"));
  EXPECT_TRUE(misses(cache, "two"));
  EXPECT_FALSE(misses(DiskCache(folder / "a/b"), "one"));
}

TEST_F(DiskCacheTest, ReplacesAnEntryThatIsCutShortOrChanged) {
  const DiskCache cache(folder.path());
  misses(cache, "key");
  const std::string file = folder.files().at(0), whole = folder.read(file);
  for (const std::string& damaged :
       {std::string(), whole.substr(0, 5), whole.substr(0, 50), "x" + whole.substr(1), whole + "x"}) {
    folder.write(file, damaged);
    EXPECT_TRUE(misses(cache, "key"));
    EXPECT_FALSE(misses(cache, "key"));
  }
}

TEST_F(DiskCacheTest, WorksWithNoFolderOrOneThatCannotBeMade) {
  for (const Path& path : {Path(), folder.write("file", "") / "cache"}) {
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(misses(DiskCache(path), "key"));
  }
  EXPECT_THAT(folder.files(), testing::ElementsAre("file"));
}

TEST_F(DiskCacheTest, DropsWhatWasUsedLongestAgoAndNothingElse) {
  const DiskCache cache(folder.path(), 250);
  folder.write("notes.txt", std::string(1000, 'x'));
  for (const char* key : {"a", "b"}) misses(cache, key);
  for (const std::string& file : folder.files()) {
    std::filesystem::last_write_time(folder / file,
                                     std::filesystem::last_write_time(folder / file) - std::chrono::hours(1));
  }
  for (const char* key : {"a", "c"}) misses(cache, key);
  EXPECT_THAT(folder.files(), testing::AllOf(testing::SizeIs(3), testing::Contains("notes.txt")));
  EXPECT_FALSE(misses(cache, "a"));
  EXPECT_TRUE(misses(cache, "b"));
}

}  // namespace
}  // namespace pirogue::test
