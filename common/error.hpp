// The exception for failures outside the data path; its text is shown to the operator as it is.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace postern {

// Says what failed, on what, and what to do. It never holds a secret.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

std::string describe_errno(int number);

// Returns a system call's result, or throws "cannot <action>: <errno's text>" if it is negative.
template <typename Result, typename... Args>
Result check(Result result, fmt::format_string<Args...> action, Args&&... args) {
  if (result >= 0) return result;
  const int number = errno;
  throw Error("cannot {}: {}", fmt::format(action, std::forward<Args>(args)...), describe_errno(number));
}

// Makes untrusted text safe for a terminal or a log: all but printable ASCII becomes \xNN.
std::string printable(std::string_view text);

}  // namespace postern
