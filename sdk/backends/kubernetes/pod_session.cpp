// Commands in a sandbox's pod. Its image supplies a POSIX shell, and postern nothing but text for it.
#include <fcntl.h>

#include <random>

#include "common/json_codec.hpp"
#include "common/words.hpp"
#include "sdk/backends/kubernetes/descriptor.hpp"
#include "sdk/backends/kubernetes/sandbox_pod.hpp"
#include "sdk/driver/scripts.hpp"
#include "sdk/holder/json_path.hpp"

namespace postern::harness {
namespace {

// It spares the caller and the container's first process.
constexpr std::string_view kKillAll = "kill -9 -1 2>/dev/null";
constexpr std::chrono::seconds kKillTimeout{30};

// The kubelet takes only UTF-8 in a command, so the shell is left to make any other bytes.
std::string shell_quoted(std::string_view text) {
  const bool is_text = is_utf8(text);
  std::string quoted = "'";
  for (const char c : text) {
    if (const auto byte = static_cast<unsigned char>(c); byte >= 0x80 && !is_text) {
      quoted += fmt::format(R"sh('"$(printf '\{:o}')"')sh", byte);
    } else {
      quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    }
  }
  return quoted + "'";
}

class PodSession final : public Session {
 public:
  PodSession(SandboxPod& pod, Caller& caller) : pod_(pod), caller_(caller) {}

  Async<> await_first_policy() {
    const SandboxObjects& objects = pod_.objects();
    return await_policy(objects.setup ? *objects.setup : objects.main);
  }

  fs::path workspace() const override { return fs::path(kSandboxFolder) / "workspace"; }

  Async<std::optional<int>> run(RunOrder order, std::vector<Descriptor> files) override {
    order.environment.emplace("HOME", fs::path(kSandboxFolder) / "home");
    std::string text = variables_;
    for (const auto& [name, value] : order.environment)
      text += fmt::format("export {}={}\n", name, shell_quoted(value));
    text += fmt::format("umask 022; cd {} || exit 126\n", shell_quoted(order.directory));
    text += "set --";
    for (const std::string& word : order.command) text += ' ' + shell_quoted(word);
    text += '\n';
    // The shell would add a line of its own for a command that a signal ends.
    text += "{ (exec \"$@\" 2>&3 3>&-); } 3>&2 2>/dev/null; status=$?\n";
    if (order.kill_leftovers) text += fmt::format("{}\n", kKillAll);
    // The mark's first byte is spelt as an escape, so that a command may print this text.
    const std::string nonce = fmt::format("x{:08x}{:08x}", random_(), random_());
    const std::string mark = '\036' + nonce;
    text += fmt::format("printf '\\036{0}%03d' $status; printf '\\036{0}%03d' $status >&2\n", nonce);
    // The runtime never closes a stream whose input is unread.
    text += fmt::format("{}sleep 60", order.has_input ? "cat >/dev/null; " : "");
    if (!order.has_input) files[0].reset();
    return pod_.exec(script(text),
                     {std::move(files), std::chrono::milliseconds(order.deadline_ms), caller_.fd(), mark});
  }

  // A hostile process can stop the killer. Then this fails, and the pod is destroyed.
  Async<> kill_all() override {
    co_await ask(script(fmt::format("{}; :", kKillAll)), "kill the pod's processes", kKillTimeout);
  }

  Async<> bind_main_policy() override {
    co_await pod_.ask_for_main_policy();
    co_await await_policy(pod_.objects().main);
    co_await pod_.forget_setup();
  }

 private:
  // For postern's own commands, whose output fits in a pipe.
  Async<std::string> ask(const std::vector<std::string>& command, std::string_view action,
                         std::chrono::seconds deadline) {
    std::array<int, 2> ends{};
    check(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "make a pipe");
    const Descriptor reader(ends[0]);
    ExecStreams streams{.deadline = deadline, .interrupter = caller_.fd()};
    streams.files.emplace_back();
    streams.files.emplace_back(ends[1]);
    streams.files.emplace_back(check(::fcntl(ends[1], F_DUPFD_CLOEXEC, 3), "make a pipe"));
    const std::optional<int> status = co_await pod_.exec(command, std::move(streams));
    std::string said(4096, '\0');
    said.resize(
        static_cast<std::size_t>(std::max<ssize_t>(::read(reader.get(), said.data(), said.size()), 0)));
    if (status == 0) co_return said;
    if (caller_.interrupts()) throw Error("the sandbox is closed");
    const std::string warning = co_await pod_.last_warning();
    throw Error("cannot {}: {}{}", action, status ? printable(trim(said)) : "it took too long", warning);
  }

  // The volume is read-only, and no process of the sandbox is alive to answer in its place.
  Async<> await_policy(const ClusterPolicy& policy) {
    constexpr const char* kAwait = R"(
      mkdir -p "$1/workspace" "$1/home" || exit
      while read -r status <"$2/status.json"; do
        case $status in
          *BindingRefused* | *CannotHold*) echo "$status"; exit 1 ;;
          *'"in-force"'*"\"$3\""*) echo "$status"; exit ;;
        esac
        sleep 0.2 2>/dev/null || sleep 1
      done
      exit 1)";
    const std::string status =
        co_await ask(script(kAwait, {kSandboxFolder, kVolumeFolder, policy.name}),
                     "put the policy " + policy.name + " in force", pod_.objects().options.start_limit);
    if (const std::string digest = text_at(parse_json(status), "/digest"); digest != policy.summary.digest) {
      throw Error("the node reads the policy {} as {}, and not as {}: does it run this version of postern?",
                  policy.name, printable(digest), policy.summary.digest);
    }

    // The container has the placeholders of both policies, for good.
    const SandboxObjects& objects = pod_.objects();
    variables_.clear();
    if (!objects.setup) co_return;
    for (const auto& [name, value] : (&policy == &objects.main ? *objects.setup : objects.main).environment) {
      const auto own = policy.environment.find(name);
      if (own == policy.environment.end()) {
        variables_ += fmt::format("unset {}\n", name);
      } else if (own->second != value) {
        variables_ += fmt::format("export {}={}\n", name, shell_quoted(own->second));
      }
    }
  }

  SandboxPod& pod_;
  Caller& caller_;
  std::string variables_;
  std::random_device random_;
};

Async<> serve_pod(SandboxPod& pod, Caller& caller) {
  co_await pod.create(caller);
  PodSession session(pod, caller);
  co_await session.await_first_policy();
  co_await serve(caller, session, pod.objects().setup.has_value());
}

void hold_pod(Caller& caller, const StartOrder& order, Evidence& evidence) {
  EventLoop loop;
  SandboxPod pod(order);
  try {
    run_to_end(loop, serve_pod(pod, caller));
  } catch (const std::exception&) {
    evidence = run_to_end(loop, pod.destroy());
    throw;
  }
  evidence = run_to_end(loop, pod.destroy());
}

}  // namespace

constexpr Holder kPodHolder{kKubernetesBackend.name, hold_pod};

}  // namespace postern::harness
