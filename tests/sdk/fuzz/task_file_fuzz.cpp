// A task file is refused with an Error, or gives a task that is safe to start.
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdlib>

#include "common/policy/loader/yaml_reader.hpp"
#include "sdk/task/plan.hpp"
#include "sdk/task/task_file.hpp"

namespace postern::harness {
namespace {

// Holds the files that a task may name.
struct TaskFiles {
  TaskFiles() {
    check(::mkdtemp(path.data()) == nullptr ? -1 : 0, "make {}", path);
    replace_file(path + "/input.json", "{}", 0600);
    replace_file(path + "/policy.yaml",
                 R"({apiVersion: postern.dev/v1alpha1, kind: EgressPolicy, metadata: {name: t},
      spec: {credentials: [{name: k, secret: k}],
             egress: [{hosts: [model.test], inject: [{credential: k, header: x-api-key}], llm: {preamble: true}}]}})",
                 0600);
  }
  TaskFiles(const TaskFiles&) = delete;
  TaskFiles& operator=(const TaskFiles&) = delete;
  ~TaskFiles() { remove_tree(path); }

  std::string path = fs::temp_directory_path() / "postern-fuzz-XXXXXX";
};

// The reader opens what these fields name, and the fuzzer must stay in its own folder.
bool names_other_folder(const fs::path& file) {
  const YamlNode root = YamlNode::parse(read_yaml_file(file, "task"), "task");
  const auto spec = root.is_mapping() ? root.find("spec") : std::nullopt;
  if (!spec || !spec->is_mapping()) return false;
  return std::ranges::any_of(std::array{"policy", "setup", "input", "files"}, [&](const char* field) {
    const auto node = spec->find(field);
    return node && !node->is_null() &&
           std::ranges::any_of(
               node->is_list() ? node->items() : std::vector{*node},
               [](const YamlNode& name) { return name.text().find('/') != std::string::npos; });
  });
}

void check_task_file(std::string_view text) {
  static const TaskFiles kFiles;
  const fs::path file = kFiles.path + "/task.yaml";
  fs::remove(file);
  write_all(open_file(file, O_WRONLY | O_CREAT, 0600).get(), text);
  Task task;
  try {
    if (names_other_folder(file)) return;
    task = read_task(file, {}, false);
  } catch (const Error&) {
    return;
  } catch (const Refused&) {
    return;
  }
  assert(!task.name.empty() && !task.command.empty() && task.time_limit.count() > 0);
  for (const auto& [name, source] : task.sandbox.secrets) assert(source.kind != SecretSource::Kind::value);
  // Planning would look at that folder.
  if (task.repository && !task.repository->path.empty()) return;
  SandboxSpec spec;
  try {
    spec = plan_sandbox(task);
  } catch (const Refused&) {
    return;
  }
  assert(spec.policy.has_value() == (spec.tier != Tier::l1) && spec.lifetime > task.time_limit);
  // These become names in the output folder and the sandbox, and arguments of git.
  const auto is_plain = [](const std::string& name) {
    return name.find('/') == std::string::npos && !name.starts_with('.');
  };
  assert(is_plain(task.name) && is_plain(result_name(task)));
  for (const auto& [name, content] : task.files) assert(is_plain(name) && name != result_name(task));
  assert(!task.repository || (task.repository->url[0] != '-' && task.repository->ref[0] != '-'));
}

}  // namespace
}  // namespace postern::harness

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  postern::harness::check_task_file({reinterpret_cast<const char*>(data), size});
  return 0;
}
