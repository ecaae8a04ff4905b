// A small repository, and whole tasks on it that need no root.
#pragma once

#include "common/error.hpp"
#include "tests/sdk/task/scene.hpp"

namespace postern::test {

using Verdict = TaskReport::Verdict;

// Runs any tier as L1. A checkout is neutralised and judged outside the sandbox, so that needs no root.
class NoSandbox final : public Driver {
 public:
  void start(const SandboxSpec&) override { inner_->start({.tier = Tier::l1}); }
  void end_setup() override {}
  std::string workspace() const override { return inner_->workspace(); }
  Exit run(const Invocation& invocation) override { return inner_->run(invocation); }
  Evidence close() override { return inner_->close(); }

 private:
  std::unique_ptr<Driver> inner_ = make_local_driver({.program = POSTERN_PROGRAM});
};

class TaskScene : public Scene {
 protected:
  TaskScene() {
    sh(R"(git init -q app; cd app; mkdir -p src dir
          echo one >src/a; echo gone >old; echo tool >tool; printf 'x\r\ny' >crlf; printf '\0\1' >blob; ln -s old link
          echo in >dir/file; echo file >becomes-dir; echo kept >tracked.log; printf '*.log\nbuild/\n' >.gitignore
          git add -f .; git commit -qm first)");
    task = {.name = "test", .sandbox = {.tier = Tier::l1}, .repository = Repository{.path = folder / "app"}};
  }

  TaskReport run(const std::string& script, std::vector<std::string> may_change = {"**"}) {
    task.command = {"sh", "-ec", script};
    task.may_change = std::move(may_change);
    NoSandbox driver;
    return run_task(task, driver, options);
  }

  void raise_to_l3() {
    task.sandbox = {.tier = Tier::l3, .policy = PolicyText{.text = R"(
      {apiVersion: postern.dev/v1alpha1, kind: EgressPolicy, metadata: {name: t}, spec: {
        credentials: [{name: k, secret: k}],
        egress: [{hosts: [model.test], inject: [{credential: k, header: x-api-key}], llm: {preamble: true}}]}})"}};
  }

  void apply(const std::optional<std::string>& patch, const std::string& where) {
    replace_file(folder / "to-apply", patch.value_or(""), 0644);
    sh(fmt::format("cd {}; git apply '{}/to-apply'", where, folder.native()));
  }

  static std::string objections(const TaskReport& report) {
    std::string paths;
    for (const FileChange& change : report.changes)
      paths += change.objection.empty() ? "" : change.path + " ";
    return paths;
  }

  static std::string paths_of(const std::vector<Omission>& omissions) {
    std::string paths;
    for (const Omission& omission : omissions) paths += omission.path + " ";
    return paths;
  }

  Task task;
  TaskOptions options{.program = POSTERN_PROGRAM};
};

}  // namespace postern::test
