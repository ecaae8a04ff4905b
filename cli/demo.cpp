#include "cli/demo.hpp"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <random>

#include "cli/demo_origin.hpp"
#include "cli/output.hpp"
#include "common/host/network_namespace.hpp"
#include "common/host/process.hpp"
#include "common/json_codec.hpp"
#include "common/terminal_text.hpp"

namespace postern {
namespace {

constexpr std::string_view kPolicy = R"(apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata: {name: demo}
spec:
  credentials:
    - {name: model, secret: api-key, env: API_KEY}
  egress:
    - name: model
      hosts: [api.example]
      http: [{methods: [POST], paths: [/v1/messages]}]
      inject: [{credential: model, header: x-api-key}]
    - name: docs
      hosts: [docs.example]
)";

enum class Expect : std::uint8_t { placeholder, key_arrives, arrives, nothing_arrives };

struct Step {
  std::string_view title;
  std::string_view script;
  Expect expect;
};

// 192.0.0.8 is the demo namespace's own address.
constexpr std::array<Step, 7> kSteps{{
    {"The sandbox holds only a placeholder", "echo $API_KEY", Expect::placeholder},
    {"Its request arrives with the real key",
     "curl -sS -X POST -H \"x-api-key: $API_KEY\" https://api.example/v1/messages", Expect::key_arrives},
    {"Another host is passed through, untouched", "curl -sS https://docs.example/guide", Expect::arrives},
    {"Escape: a host that the policy does not name", "curl -sS https://paste.example/",
     Expect::nothing_arrives},
    {"Escape: an address, with no name", "curl -sSk https://192.0.0.8/", Expect::nothing_arrives},
    {"Escape: another route at the allowed host", "curl -sS -X POST https://api.example/v1/files",
     Expect::nothing_arrives},
    {"Escape: another site behind the allowed host",
     "curl -sS -X POST -H 'Host: paste.example' https://api.example/v1/messages", Expect::nothing_arrives},
}};

// Its files, and the names that lead to its origin, exist only in namespaces that end with the process.
void set_stage() {
  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the demo's mounts private");
  check(::setns(make_network_namespace().get(), CLONE_NEWNET), "enter the demo's network namespace");
  fs::path folder = "/var/tmp";
  if (is_within(own_executable(), folder)) folder = "/tmp";
  check(::mount("postern", folder.c_str(), "tmpfs", 0, "mode=0777"), "mount a tmpfs at {}", folder.native());
  replace_file(folder / "hosts", "127.0.0.1 api.example docs.example paste.example\n", 0644);
  check(::mount((folder / "hosts").c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr),
        "lay a hosts file over /etc/hosts");
  make_directory(folder /= "demo", 0777);
  check(::chdir(folder.c_str()), "enter {}", folder.native());
}

// Returns all that it printed.
std::string capture(std::vector<std::string> arguments, std::vector<std::string> environment) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "output", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, arguments[0].c_str(), &actions, nullptr,
                                   null_terminated(arguments).data(), null_terminated(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Error("the demo needs {}: {}", arguments[0], describe_errno(error));
  ::waitpid(child, nullptr, 0);
  return read_file("output");
}

void show(std::string_view label, std::string_view text) {
  for (const std::string_view line : split(text, "\r\n")) {
    fmt::print("   {:8} {}\n", std::exchange(label, ""), for_terminal(line));
  }
}

bool went_as_said(Expect expect, const std::string& output, const std::vector<std::string>& arrived,
                  const std::string& key) {
  if (output.find(key) != std::string::npos || output.starts_with("postern: ")) return false;
  if (expect == Expect::placeholder) return output.starts_with("postern-placeholder");
  if (expect == Expect::nothing_arrives) return arrived.empty();
  return arrived.size() == 1 &&
         (arrived[0].find(key) != std::string::npos) == (expect == Expect::key_arrives);
}

void show_record() {
  std::vector<std::vector<std::string>> rows{
      {"  ", "LAYER", "VERDICT", "DESTINATION", "REQUEST", "CREDENTIAL", "REASON"}};
  const std::string log = read_file("audit.jsonl");
  for (const std::string_view line : split(log, "\n")) {
    const boost::json::object record = parse_json(line).as_object();
    const auto field = [&](std::string_view name) {
      const boost::json::value* value = record.if_contains(name);
      if (value != nullptr && value->is_array()) value = &value->at(0);
      return value != nullptr ? std::string(value->as_string()) : "";
    };
    if (field("verdict").empty()) continue;
    rows.push_back({"", field("layer"), field("verdict"),
                    field("host").empty() ? field("address") : field("host"),
                    field("method") + " " + field("path"), field("credentials"), field("reason")});
  }
  print_table(rows);
}

}  // namespace

int run_demo() {
  ::signal(SIGPIPE, SIG_IGN);
  set_stage();
  const Authority identity =
      make_authority("demo origin", "DNS:api.example,DNS:docs.example,DNS:paste.example");
  replace_file("origin.pem", identity.certificate, 0644);
  replace_file("policy.yaml", kPolicy, 0644);
  DemoOrigin origin(identity);
  std::random_device random;
  const std::string key = fmt::format("sk-real-{:08x}{:08x}", random(), random());

  fmt::print("A local server stands in for every host. The policy:\n\n");
  show("", kPolicy);
  fmt::print("\nWithout postern, any host can be reached\n   $ curl -sSk https://paste.example/\n");
  show("client", capture({"curl", "-sSk", "https://paste.example/"}, {}));
  bool all_well = origin.take_requests().size() == 1;

  for (int number = 0; const Step& step : kSteps) {
    fmt::print("\n{}. {}\n   $ postern run --policy policy.yaml --secret api-key=env:KEY -- {}\n", ++number,
               step.title, step.script);
    const std::string output =
        capture({own_executable(), "run", "--policy", "policy.yaml", "--secret", "api-key=env:KEY",
                 "--upstream-ca", "origin.pem", "--allow-addresses", "127.0.0.1/32", "--audit", "audit.jsonl",
                 "--", "sh", "-c", std::string(step.script)},
                {"KEY=" + key});
    const std::vector<std::string> arrived = origin.take_requests();
    show("sandbox", output);
    for (const std::string& request : arrived) show("origin", request);
    if (arrived.empty() && step.expect != Expect::placeholder) show("origin", "(nothing arrived)");
    if (went_as_said(step.expect, output, arrived, key)) continue;
    show("FAILED", "this step did not go as it says: see `postern doctor`");
    all_well = false;
  }
  fmt::print("\nThe record of it all (--audit writes each as a line of JSON)\n");
  show_record();
  return all_well ? 0 : 1;
}

}  // namespace postern
