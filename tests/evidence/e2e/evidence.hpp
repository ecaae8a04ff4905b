// What the tests of the record share.
#pragma once

#include "tests/run/e2e/run.hpp"

namespace postern::test {

struct KeyPair {
  explicit KeyPair(const std::string& kind = "ed25519") {
    shell(fmt::format("openssl genpkey -algorithm {} -out {} && openssl pkey -pubout -in {} -out {}", kind,
                      secret.native(), secret.native(), known.native()));
  }

  const fs::path secret = bed().make_folder() / "signing.pem";
  const fs::path known = bed().make_folder() / "public.pem";
};

inline Result postern_says(const Words& words, const std::string& input = "") {
  return execute({.words = Words{bed().postern} + words, .input = input});
}

// The rows of `flows --json` that have all of `wanted`.
inline std::vector<Fields> rows_in(const Result& flows, const Fields& wanted = {}) {
  EXPECT_EQ(flows.status, 0) << flows;
  std::vector<Fields> rows;
  for (std::string_view line : split(flows.out, "\n")) {
    if (line.ends_with(',')) line.remove_suffix(1);
    if (!line.starts_with('{')) continue;
    if (Fields row = flatten(line); std::ranges::includes(row, wanted)) rows.push_back(std::move(row));
  }
  return rows;
}

// Empty if it was not fetched.
inline fs::path outside_tool(const char* name) {
  const char* folder = std::getenv("POSTERN_TOOLS");
  return folder != nullptr && *folder != '\0' ? fs::path(folder) / name : fs::path();
}

inline void expect_schema_holds(const fs::path& log) {
  const Result result =
      execute({{"/usr/bin/python3", POSTERN_SOURCE_DIR "/tests/evidence/e2e/check_schema.py", log}});
  EXPECT_EQ(result.status, 0) << result;
}

}  // namespace postern::test
