// The mark that ends a pod command's output.
#include "sdk/backends/kubernetes/end_mark.hpp"

#include <gtest/gtest.h>

namespace postern::harness {
namespace {

TEST(EndMarks, AreFoundAtAnySplitAndHoldBackNothingElse) {
  const std::string output = "a^b^en^^c";
  const std::string stream = output + "^end007later";
  for (std::size_t size = 1; size <= stream.size(); ++size) {
    EndMark mark("^end");
    std::string passed;
    for (std::size_t at = 0; at < stream.size(); at += size) passed += mark.pass(stream.substr(at, size));
    EXPECT_EQ(passed, output);
    EXPECT_EQ(mark.status(), 7);
  }
  EndMark unfinished("^end");
  EXPECT_EQ(unfinished.pass(output), output);
  EXPECT_EQ(unfinished.pass("^end00"), "");
  EXPECT_FALSE(unfinished.status());
}

}  // namespace
}  // namespace postern::harness
