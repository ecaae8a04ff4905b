#include "run/changes.hpp"

#include "common/policy/loader/compile.hpp"

namespace postern {

Async<Compiled> compile_here(Requester, Compilation job) {
  co_return compile(job);
}

Async<bool> make_change(const Facilities& node, Async<> change, std::function<bool()> interrupted) {
  constexpr std::chrono::milliseconds kLookInterval{10};
  Timer timer(node.loop);
  bool is_interrupted = false;
  std::function<void()> look = [&] {
    if ((is_interrupted = interrupted())) return node.turns.cancel_all("it was interrupted");
    timer.start(kLookInterval, look);
  };
  timer.start(kLookInterval, look);
  try {
    co_await std::move(change);
  } catch (const Cancelled&) {
    if (!is_interrupted) throw;
    co_return false;
  }
  co_return true;
}

}  // namespace postern
