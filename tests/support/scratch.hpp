// A folder that lasts as long as one test, and the message of an error.
#pragma once

#include <cstdlib>
#include <functional>

#include "common/error.hpp"
#include "common/host/files.hpp"

namespace postern::kubernetes {

struct Scratch {
  Scratch() {
    std::string name = fs::temp_directory_path() / "postern-test-XXXXXX";
    check(::mkdtemp(name.data()) != nullptr ? 0 : -1, "make a folder");
    path = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { remove_tree(path); }

  fs::path path;
};

// Empty if it throws none.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace postern::kubernetes
