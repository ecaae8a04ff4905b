// The entry point of the suites that need root.
#include <gtest/gtest.h>

#include <csignal>

#include "tests/support/testbed.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();
  ::signal(SIGPIPE, SIG_IGN);
  postern::test::bed();
  const int status = RUN_ALL_TESTS();
  postern::test::bed().tear_down();
  std::fflush(nullptr);
  // The servers' threads are still running.
  ::_exit(status);
}
