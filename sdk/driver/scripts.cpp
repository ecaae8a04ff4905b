#include "sdk/driver/scripts.hpp"

#include <algorithm>

#include "common/words.hpp"

namespace postern::harness {

std::vector<std::string> script(std::string text, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"sh", "-c", std::move(text), "sh"});
  return arguments;
}

Exit succeed(Driver& driver, const Invocation& invocation, std::string_view action) {
  constexpr std::size_t kMaxShown = 600;
  Exit exit = driver.run(invocation);
  if (exit.timed_out) throw Error("cannot {}: it took over {} ms", action, invocation.deadline.count());
  if (exit.status == 0) return exit;
  std::string cause(trim(exit.errors));
  if (cause.size() > kMaxShown) cause = "..." + cause.substr(cause.size() - kMaxShown);
  std::ranges::replace(cause, '\n', ' ');
  throw Error("cannot {}: {}", action,
              cause.empty() ? fmt::format("status {}", exit.status) : printable(cause));
}

std::function<std::string()> in_pieces(std::string_view bytes) {
  return [bytes]() mutable {
    std::string piece(bytes.substr(0, std::size_t{1} << 20U));
    bytes.remove_prefix(piece.size());
    return piece;
  };
}

}  // namespace postern::harness
