// What the API server sends to the watch process, and what the Kubernetes fronts send to the manager.
#include <cassert>

#include "agent/kubernetes/watch/watch.hpp"
#include "agent/manager/daemon/requests.hpp"
#include "agent/manager/pods/binding.hpp"
#include "agent/manager/pods/checks.hpp"
#include "agent/manager/pods/cluster_view.hpp"
#include "common/json_codec.hpp"

namespace postern::kubernetes {
namespace {

void tolerate_refusal(const auto& read) {
  try {
    read();
  } catch (const Error&) {
    // A clear refusal is a right answer.
  }
}

// The manager must come to the same verdict as if it had read the object itself.
void judge(const Pod& pod) {
  const AgentSettings settings{.kubernetes = KubernetesSettings()};
  const auto sent = decode_json<Pod>(encode_json(pod));
  assert(why_not_holdable(sent, settings, false) == why_not_holdable(pod, settings, false));
  assert(binding_in(sent.annotations) == binding_in(pod.annotations));
}

void fuzz(std::string_view text) {
  tolerate_refusal([&] { judge(read_pod(text)); });
  tolerate_refusal([&] { read_policy(text); });
  tolerate_refusal([&] {
    const request::SetRanges found{read_ranges(text).ranges};
    assert(decode_json<request::SetRanges>(encode_json(found)).ranges == found.ranges);
  });
  tolerate_refusal([&] { read_device_classes(text); });
  tolerate_refusal([&] { read_tokens(text); });
  tolerate_refusal([&] { read_page(text); });
  tolerate_refusal([&] {
    for (const std::string& line : ChangeReader().feed(text)) read_change(line);
  });

  tolerate_refusal([&] {
    Collection<Pod> pods;
    pods.apply(decode_json<request::ChangePods>(text));
    for (const auto& [key, pod] : pods.objects) {
      assert((pod.id.space + pod.id.name + pod.id.uid).find_first_of("/\"\\\n") == std::string::npos);
      judge(pod);
    }
  });
  tolerate_refusal([&] { read_volume(decode_json<request::Publish>(text).attributes); });
  tolerate_refusal([&] { decode_json<Compiled>(text); });
}

}  // namespace
}  // namespace postern::kubernetes

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  postern::kubernetes::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
