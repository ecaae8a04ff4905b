// Moves a checkout in and out of a sandbox. checkout_changes.cpp judges what came back.
#include "sdk/task/checkout.hpp"

#include <re2/re2.h>

#include <boost/algorithm/hex.hpp>
#include <limits>

#include "common/words.hpp"
#include "postern/neutralize.hpp"
#include "sdk/driver/scripts.hpp"
#include "sdk/task/local_copy.hpp"
#include "sdk/task/tar_writer.hpp"

namespace postern::harness {

Checkout::Checkout(const Task& task, const std::string& program, std::chrono::seconds lifetime,
                   std::optional<uid_t> user, TaskReport& report)
    : task_(task), report_(report), bench_(program, lifetime, task.setup_limit, user) {
  if (task.repository->path.empty()) return;
  copy_local_repository(task, bench_, report_);
  prepare();
}

// Its content stays, whatever becomes of the checkout: nothing there is written in place.
void Checkout::pin(TreeFile& file) {
  if (!file.store) return;
  const auto kept = std::make_shared<const fs::path>(bench_.new_path());
  fs::create_hard_link(*file.store, *kept);
  file.store = kept;
}

// The user's own file takes the place of a Git LFS pointer, if it is the one that the pointer names.
void Checkout::fill_in_large_file(const std::string& path, TreeFile& file) {
  constexpr std::size_t kMaxPointerBytes = 1024;
  static const RE2 kPointer(
      R"(version https://git-lfs\.github\.com/spec/v1\n(?:.*\n)*oid sha256:([0-9a-f]{64})\nsize (\d+)\n)");
  std::string digest;
  std::uint64_t size = 0;
  if (!file.store || file.size > kMaxPointerBytes ||
      !RE2::FullMatch(file.content(), kPointer, &digest, &size))
    return;
  const fs::path source = fs::path(task_.repository->path) / path;
  const fs::path draft = bench_.new_path();
  if (std::error_code error; task_.repository->path.empty() || fs::file_size(source, error) != size ||
                             !fs::copy_file(source, draft, error) ||
                             describe_file(draft).digest != boost::algorithm::unhex(digest)) {
    return report_.not_copied.push_back(
        {path, "it is a Git LFS file that is not checked out, so the copy has its pointer"});
  }
  pin(pointers_[path] = file);
  fs::rename(draft, *file.store);
  file.digest = boost::algorithm::unhex(digest);
  file.size = size;
  fs::permissions(*file.store, fs::perms(file.mode == TreeFile::Mode::executable ? 0755 : 0644));
}

void Checkout::prepare() {
  original_ = read_tree(bench_.checkout());
  // Otherwise this would show only once the command's work is to come back.
  if (original_.size() > kMaxTreeEntries)
    throw Error("the repository is over the limit of {} files", kMaxTreeEntries);
  for (auto& [path, file] : original_) {
    fill_in_large_file(path, file);
    if (fs::path(path).filename() == ".gitignore") bench_.add_ignore_rules(report_.folder + path, file);
    if (task_.sandbox.tier == Tier::l3) pin(file);
  }
  given_ = original_;
  if (task_.sandbox.tier != Tier::l3) return;
  const NeutralizeReport done = neutralize(bench_.checkout(), {.also = task_.neutralize});
  if (!done.failures.empty())
    throw Error("cannot neutralise {}: {}", quote(done.failures[0].path), done.failures[0].reason);
  std::vector<std::string>& paths = report_.neutralized;
  for (const NeutralizeReport::Removal& removal : done.removed) paths.push_back(removal.path);
  for (const NeutralizeReport::Disarming& file : done.disarmed) {
    if (paths.empty() || paths.back() != file.path) paths.push_back(file.path);
  }
  if (!paths.empty()) given_ = read_tree(bench_.checkout());
}

void Checkout::hand_over() {
  const fs::path from = bench_.folder();
  bench_.hand_over();
  for (Tree* tree : {&original_, &given_, &pointers_}) {
    for (auto& [path, file] : *tree) {
      if (file.store)
        file.store = std::make_shared<const fs::path>(rebase(*file.store, from, bench_.folder()));
    }
  }
}

void Checkout::install(Driver& driver) {
  const Repository& repository = *task_.repository;
  if (!repository.url.empty()) {
    std::string output;
    succeed(driver,
            {.command = fetch_command(repository.url, repository),
             .on_output = [&](std::string_view bytes) { output += bytes; },
             .deadline = task_.setup_limit},
            "clone " + repository.url);
    const Fetched fetched = Fetched::parse(output);
    report_.commit = fetched.commit;
    for (const auto& [path, commit] : fetched.submodules)
      report_.not_copied.push_back({path, "it is a submodule, which a task does not fetch"});
    if (task_.sandbox.tier != Tier::l1) driver.end_setup();
    TreeWriter writer(bench_.checkout());
    download(driver, TarReader(writer), true);
    prepare();
    if (report_.neutralized.empty()) return;
  }
  upload(driver);
}

void Checkout::collect(Driver& driver) {
  TreeCollector collector(given_, bench_.new_path());
  try {
    download(driver, TarReader(collector, std::numeric_limits<std::uint64_t>::max()), false);
  } catch (const std::exception&) {
    returned_ = collector.take();
    throw;
  }
  returned_ = collector.take();
  returned_whole_ = true;
}

void Checkout::download(Driver& driver, TarReader reader, bool with_git) const {
  // Some builds of BusyBox's tar cannot exclude.
  constexpr const char* kChanges = "{ chmod -R u+rX .; rm -rf .git; } 2>/dev/null; exec tar -cf - .";
  succeed(driver,
          {.command = script(with_git ? "exec tar -cf - ." : kChanges),
           .environment = {{"TAR_OPTIONS", ""}},
           .on_output = [&](std::string_view bytes) { reader.take(bytes); },
           .deadline = task_.setup_limit},
          "read the workspace");
  reader.finish();
}

void Checkout::upload(Driver& driver) const {
  // Where there is a git, it is told to overlook what was neutralised or filled in, so that it does not bring
  // that back.
  constexpr const char* kReplace = R"(
    set -e
    rm -rf ./* ./.[!.]* ./..?*
    tar -xf -
    [ -z "$1" ] || { git ls-files -z --modified | git update-index -z --skip-worktree --stdin; } 2>/dev/null || :)";
  const bool hides =
      (!report_.neutralized.empty() || !pointers_.empty()) && fs::exists(bench_.checkout() / ".git");
  TarWriter writer(bench_.checkout());
  try {
    succeed(driver,
            {.command = script(kReplace, {hides ? "yes" : ""}),
             .environment = {{"TAR_OPTIONS", ""}},
             .more_input = [&] { return writer.next(); },
             .deadline = task_.setup_limit},
            "fill the workspace");
  } catch (const Refused& refusal) {
    throw Refused(fmt::format("cannot copy in {}: {}", quote(writer.current()), refusal.what()));
  }
}

}  // namespace postern::harness
