// The steps of a task, from the clone to the verdict.
#include <unistd.h>

#include <algorithm>

#include "common/words.hpp"
#include "sdk/driver/lesser_user.hpp"
#include "sdk/driver/scripts.hpp"
#include "sdk/task/checkout.hpp"
#include "sdk/task/plan.hpp"
#include "sdk/task/strays.hpp"

namespace postern {
namespace harness {
namespace {

using Verdict = TaskReport::Verdict;

// `git apply` skips it.
constexpr std::string_view kUnjudgedHeading =
    "UNJUDGED: the task did not succeed. These changes may be unfinished, or not permitted. Read them "
    "first.\n\n";

class TaskRun {
 public:
  TaskRun(const Task& task, Driver& driver, const TaskOptions& options, bool drops_root,
          std::function<void()> on_dropped = {})
      : task_(task),
        driver_(driver),
        options_(options),
        drops_root_(drops_root),
        on_dropped_(std::move(on_dropped)),
        spec_(plan_sandbox(task)) {
    report_.run_id = spec_.run_id;
    report_.verdict = Verdict::succeeded;
  }

  TaskReport run() {
    try {
      work();
    } catch (const Refused&) {
      driver_.close();
      throw;
    } catch (const std::exception& error) {
      conclude(Verdict::broken, options_.stop.stop_requested() ? "the task was stopped" : error.what());
    } catch (...) {
      driver_.close();
      throw;
    }
    report_.evidence = driver_.close();
    if (!report_.evidence.destroyed) conclude(Verdict::broken, report_.evidence.problem);
    if (report_.verdict != Verdict::succeeded) {
      if (report_.patch && !report_.patch->empty())
        report_.unjudged_patch = std::move(report_.patch->insert(0, kUnjudgedHeading));
      report_.patch.reset();
    }
    for (std::vector<Omission>* list : {&report_.not_copied, &report_.not_kept})
      std::ranges::sort(*list, {}, &Omission::path);
    return std::move(report_);
  }

 private:
  // The first cause stands.
  void conclude(Verdict verdict, std::string reason) {
    if (report_.verdict != Verdict::succeeded) return;
    report_.verdict = verdict;
    report_.reason = std::move(reason);
  }

  void work() {
    // Until the command starts, there is nothing to lose.
    std::optional<std::stop_callback<std::function<void()>>> closer(std::in_place, options_.stop,
                                                                    [this] { driver_.close(); });
    const std::optional<uid_t> user = drops_root_ ? std::optional(choose_lesser_user()) : std::nullopt;
    std::optional<Checkout> checkout;
    if (task_.repository) checkout.emplace(task_, options_.program, spec_.lifetime, user, report_);
    driver_.start(spec_);
    if (user) give_up_root(*user, checkout);
    if (checkout) checkout->install(driver_);
    const fs::path folder = fs::path(driver_.workspace()).parent_path() / "task";
    const fs::path result = folder / result_name(task_);
    driver_.write_file(folder / kInputName, task_.input.value_or("{}\n"), 0644, task_.setup_limit);
    for (const auto& [name, content] : task_.files)
      driver_.write_file(folder / name, content, 0755, task_.setup_limit);
    std::set<std::string> expected = list_stray_places(task_, driver_);
    expected.insert(shown(result));
    closer.reset();

    try {
      run_command(folder, result);
    } catch (const Refused&) {
      throw;
    } catch (const std::exception& error) {
      conclude(Verdict::broken, error.what());
    }
    take_back(shown(result), [&] { take_result(result); });
    take_back("..", [&] { name_strays(expected); });
    if (checkout) take_back(".", [&] { checkout->collect(driver_); });
    driver_.close();
    if (checkout) take_back(".", [&] { checkout->judge(); });
    object_to_changes();
  }

  // The sandbox's holder keeps root, so that it can still end the sandbox. It starts nothing outside it.
  void give_up_root(uid_t user, std::optional<Checkout>& checkout) const {
    try {
      checkout ? checkout->hand_over() : become_lesser_user(user);
      if (on_dropped_) on_dropped_();
    } catch (const std::exception& error) {
      throw Error("cannot go on without root: {}", error.what());
    }
  }

  static std::string shown(const fs::path& result) { return "../task" / result.filename(); }

  // A step that fails says what it lost, and the next is still tried.
  void take_back(const std::string& path, const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      lose(Verdict::broken, path, error.what());
    }
  }

  void lose(Verdict verdict, const std::string& path, const std::string& reason) {
    report_.not_kept.push_back({path, reason});
    conclude(verdict, reason);
  }

  void name_strays(const std::set<std::string>& expected) {
    for (const std::string& path : list_stray_places(task_, driver_)) {
      if (expected.contains(path)) continue;
      report_.not_kept.push_back({path, path.starts_with(".git/")
                                            ? "it has commits that are not checked out"
                                            : "it is neither in a repository nor the result"});
    }
  }

  void run_command(const fs::path& folder, const fs::path& result) {
    const auto or_dropped = [](const std::function<void(std::string_view)>& callback) {
      return callback ? callback : [](std::string_view) {};
    };
    Invocation invocation{.command = task_.command,
                          .environment = task_.environment,
                          .on_output = or_dropped(options_.on_output),
                          .on_errors = or_dropped(options_.on_errors),
                          .deadline = task_.time_limit,
                          .kill_leftovers = true,
                          .stop = options_.stop};
    invocation.environment.insert({{"POSTERN_TASK", folder},
                                   {"POSTERN_INPUT", folder / kInputName},
                                   {"POSTERN_RESULT", result},
                                   {"POSTERN_RUN_ID", spec_.run_id}});
    const Exit exit = driver_.run(invocation);
    if (exit.stopped) {
      conclude(Verdict::broken, "the task was stopped");
    } else if (exit.timed_out) {
      conclude(Verdict::timed_out,
               fmt::format("the command was killed at its limit of {} s", task_.time_limit.count()));
    } else {
      report_.exit_status = exit.status;
      if (exit.status != 0)
        conclude(Verdict::failed, fmt::format("the command ended with status {}", exit.status));
    }
  }

  void take_result(const fs::path& path) {
    constexpr const char* kLook =
        R"(if [ -L "$1" ]; then echo link; elif [ -e "$1" ]; then echo there; else echo missing; fi)";
    const Exit look = succeed(driver_, {.command = script(kLook, {path}), .deadline = task_.setup_limit},
                              "look for the result");
    const std::string name = path.filename();
    if (look.output == "missing\n" && task_.result.empty()) return;
    if (look.output == "missing\n") return conclude(Verdict::failed, "the command left no " + name);
    if (look.output != "there\n")
      return lose(Verdict::failed, shown(path), name + " is a link, which is not followed");
    try {
      report_.result = driver_.read_file(path, kMaxTaskFileBytes, task_.setup_limit);
    } catch (const Error& error) {
      return lose(Verdict::failed, shown(path), error.what());
    }
    try {
      if (name.ends_with(".json")) require_json(*report_.result, name);
    } catch (const Error& error) {
      report_.malformed_result.swap(report_.result);
      conclude(Verdict::failed, error.what());
    }
  }

  // This outranks the command's own failure, behind which it could otherwise hide.
  void object_to_changes() {
    const auto is_forbidden = [](const FileChange& change) { return !change.objection.empty(); };
    const auto first = std::ranges::find_if(report_.changes, is_forbidden);
    if (first == report_.changes.end() || report_.verdict == Verdict::broken) return;
    const auto others = std::ranges::count_if(report_.changes, is_forbidden) - 1;
    report_.verdict = Verdict::forbidden_change;
    report_.reason =
        fmt::format("the change to {} is not permitted: {}{}", quote(first->path), first->objection,
                    others > 0 ? fmt::format("; nor are {} more", others) : "");
  }

  const Task& task_;
  Driver& driver_;
  const TaskOptions& options_;
  const bool drops_root_;
  const std::function<void()> on_dropped_;
  const SandboxSpec spec_;
  TaskReport report_;
};

}  // namespace
}  // namespace harness

TaskReport run_task(const Task& task, Driver& driver, const TaskOptions& options) {
  return harness::TaskRun(task, driver, options, false).run();
}

TaskReport run_task_dropping_root(const Task& task, Driver& driver, const TaskOptions& options,
                                  const std::function<void()>& on_dropped) {
  return harness::TaskRun(task, driver, options, ::geteuid() == 0 && task.sandbox.tier != Tier::l1,
                          on_dropped)
      .run();
}

}  // namespace postern
