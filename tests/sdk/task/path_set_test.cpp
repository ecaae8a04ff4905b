#include "sdk/task/path_set.hpp"

#include <gtest/gtest.h>

namespace postern::test {
namespace {

TEST(PathSets, StartAtTheTopAndKeepStarsInTheirSegment) {
  const harness::PathSet set({"*.md", "./docs/", "**/go.mod", "a/**/z?", "[x]"});
  for (const char* path : {"a.md", ".md", "docs/a/b", "go.mod", "x/\n\xff/go.mod", "a/z1", "a/b/c/z1", "[x]"})
    EXPECT_TRUE(set.contains(path)) << path;
  for (const char* path : {"x/a.md", "a.md\n", "aXmd", "docs", "xgo.mod", "go.mod/x", "GO.MOD", "a/z/", "x"})
    EXPECT_FALSE(set.contains(path)) << path;
}

}  // namespace
}  // namespace postern::test
