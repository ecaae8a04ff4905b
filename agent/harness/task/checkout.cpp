// Moves a checkout in and out of a sandbox. checkout_changes.cpp judges what came back.
#include "agent/harness/task/checkout.hpp"

#include <algorithm>

#include "agent/harness/driver/scripts.hpp"
#include "agent/harness/task/tar_writer.hpp"
#include "agent/policy/words.hpp"
#include "postern/neutralize.hpp"

namespace postern::harness {

Checkout::Checkout(const Task& task, const std::string& program, std::chrono::seconds lifetime,
                   TaskReport& report)
    : task_(task), report_(report), bench_(program, lifetime, task.setup_limit) {
  if (task.repository->path.empty()) return;
  report_.commit = bench_.copy_in(*task.repository);
  prepare();
}

void Checkout::prepare() {
  given_ = original_ = read_tree(bench_.checkout());
  if (task_.sandbox.tier != Tier::l3) return;
  const NeutralizeReport done = neutralize(bench_.checkout(), {.also = task_.neutralize});
  if (!done.failures.empty())
    throw Error("cannot neutralise {}: {}", quote(done.failures[0].path), done.failures[0].reason);
  for (const NeutralizeReport::Removal& removal : done.removed) report_.neutralized.push_back(removal.path);
  for (const NeutralizeReport::Disarming& file : done.disarmed) report_.neutralized.push_back(file.path);
  if (!report_.neutralized.empty()) given_ = read_tree(bench_.checkout());
}

void Checkout::install(Driver& driver) {
  const Repository& repository = *task_.repository;
  if (!repository.url.empty()) {
    const Exit cloned =
        succeed(driver, {.command = fetch_command(repository.url, repository), .deadline = task_.setup_limit},
                "clone " + repository.url);
    report_.commit = printable(trim(cloned.output).substr(0, 64));
    if (task_.sandbox.tier != Tier::l1) driver.end_setup();
    TreeWriter writer(bench_.checkout());
    download(driver, writer, true);
    prepare();
    if (report_.neutralized.empty()) return;
  }
  upload(driver);
}

void Checkout::collect(Driver& driver) {
  TreeCollector collector(given_, bench_.spool());
  download(driver, collector, false);
  returned_ = collector.take();
}

void Checkout::download(Driver& driver, TarReader::Visitor& visitor, bool with_git) const {
  TarReader reader(visitor);
  // Some builds of BusyBox's tar cannot exclude.
  succeed(driver,
          {.command = script(with_git ? "exec tar -cf - ." : "rm -rf .git 2>/dev/null; exec tar -cf - ."),
           .environment = {{"TAR_OPTIONS", ""}},
           .on_output = [&](std::string_view bytes) { reader.take(bytes); },
           .deadline = task_.setup_limit},
          "read the workspace");
  reader.finish();
}

void Checkout::upload(Driver& driver) const {
  // Where there is a git, it is told to overlook what was neutralised, so that it does not bring that back.
  constexpr const char* kReplace = R"(
    set -e
    rm -rf ./* ./.[!.]* ./..?*
    tar -xf -
    [ -z "$1" ] || { git ls-files -z --modified | git update-index -z --skip-worktree --stdin; } 2>/dev/null || :)";
  const bool hides = !report_.neutralized.empty() && !report_.commit.empty();
  TarWriter writer(bench_.checkout());
  succeed(driver,
          {.command = script(kReplace, {hides ? "yes" : ""}),
           .environment = {{"TAR_OPTIONS", ""}},
           .more_input = [&] { return writer.next(); },
           .deadline = task_.setup_limit},
          "fill the workspace");
}

}  // namespace postern::harness
