// Policy files as people save them, the limits on them, and `policy check`.
#include <sys/mman.h>
#include <unistd.h>

#include <boost/json/parse.hpp>

#include "common/descriptor.hpp"
#include "common/policy/loader/check.hpp"
#include "common/policy/loader/yaml_reader.hpp"
#include "common/policy/policy_json.hpp"
#include "common/policy/requests/matcher.hpp"
#include "common/text_encoding.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

const std::filesystem::path kExamples = std::filesystem::path(POSTERN_SOURCE_DIR) / "examples";
const std::string kClean = document("\n  egress:\n    - hosts: [a.test, b.test]\n      ports: [8443]");

std::string digest_of(const std::string& text) {
  return policy_digest(load_policy(text, "p.yaml", {}));
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string repeated(std::string_view piece, std::size_t count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

std::string numbered(fmt::format_string<std::size_t&> piece, std::size_t count) {
  std::string text;
  for (std::size_t i = 1001; i <= 1000 + count; ++i) text += fmt::format(piece, i);
  return text;
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\ufeff" + std::u16string(text)) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : descriptor_(::memfd_create("policy", MFD_CLOEXEC)) {
    EXPECT_EQ(::write(descriptor_.get(), bytes.data(), bytes.size()), bytes.size());
  }
  std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_.get()); }

 private:
  Descriptor descriptor_;
};

TEST(PolicyFile, ReadsTheSameHoweverItWasSaved) {
  const std::u16string wide(kClean.begin(), kClean.end());
  const std::string json =
      "{\n\t\"apiVersion\": \"postern.dev\\/v1alpha1\",\n\t\"kind\":\"EgressPolicy\",\n\t\"metadata\": "
      "{\"name\": "
      "\"test\"},\n\t\"spec\": {\"egress\": [{\"hosts\": [\"a.test\", \"b.test\"], \"ports\": [8443]}]}\n}";
  for (const std::string& text : {
           replaced(kClean, "\n", "\r\n"),
           replaced(kClean, "\n", "\r"),
           replaced(kClean, "\n", "  \n\n"),
           "\xef\xbb\xbf" + kClean,
           utf16(wide, false),
           utf16(wide, true),
           "# caf\xe9\n" + kClean,
           "---\n" + kClean + "---\n",
           "%YAML 1.2\n---\n" + kClean + "...\n",
           kClean.substr(0, kClean.size() - 1),
           replaced(kClean, "a.test, b.test", "B.TEST., a.test, 'a.test '"),
           replaced(kClean, "8443", "\"8443\""),
           kClean + "      protocol: TLS\n      inject:\n  deny:\n  mode: enforce\n",
           json,
       }) {
    EXPECT_EQ(digest_of(read_policy_text(MemoryFile(text).path())), digest_of(kClean)) << printable(text);
  }
}

TEST(PolicyFile, ReadsWhatKubectlPrints) {
  const std::string item = R"(- apiVersion: postern.dev/v1alpha1
  kind: EgressPolicy
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"postern.dev/v1alpha1","spec":{}}
    creationTimestamp: "2026-01-02T03:04:05Z"
    generation: 2
    managedFields:
    - fieldsV1:
        f:spec:
          .: {}
          k:{"name":"a"}: {}
    name: test
    namespace: agents
    resourceVersion: "812"
    uid: 0b0e6f6e-6f3c-4a43-9d1e-1c1f0c8f7a11
  spec:
    egress:
    - hosts:
      - a.test
      - b.test
      ports:
      - 8443
  status:
    conditions: []
)";
  const std::string list = "apiVersion: v1\nkind: List\nmetadata:\n  resourceVersion: \"\"\nitems:\n";
  EXPECT_EQ(digest_of(" " + item.substr(1)), digest_of(kClean));
  EXPECT_EQ(digest_of(list + item), digest_of(kClean));
  EXPECT_TRUE(text_refused(list + item + item, "holds 2 items"));
}

TEST(PolicyFile, AMissingOrEmptySpecIsValid) {
  EXPECT_EQ(digest_of(document("")), digest_of(document("{}")));
  EXPECT_EQ(digest_of(replaced(document(""), "spec:", "")), digest_of(document("{}")));
}

TEST(PolicyFile, NamesWhatIsWrongWithTheText) {
  for (const auto& [text, part] : Cases{
           {"", "the policy is empty"},
           {"# nothing\n", "the policy is empty"},
           {",", "not valid YAML"},
           {"```yaml\n" + kClean + "```\n", "Markdown fence"},
           {replaced(kClean, "apiVersion: ", "apiVersion:\xc2\xa0"), "line 1 has a no-break space"},
           {"just words", "expected fields"},
           {kClean + "      ports: [1]\n", R"(p.yaml:8:7: duplicate key "ports", first on line 7)"},
           {kClean + "      http:\n\n\n  deny:\n", "p.yaml:8:7: http: the list is empty"},
           {kClean + "---\n" + kClean, "p.yaml:9:1: a second document"},
           {kClean + "      <<: {inspect: true}\n", "merge keys"},
           {kClean + "      name: \"open\n  deny: [{hosts: [a.test]}]\n", "a quote is never closed"},
           {replaced(kClean, "a.test", "*.a.test"), "starts with * in quotes"},
           {replaced(kClean, "a.test", "!a.test"), "is not supported"},
           {replaced(kClean, "      ports", "\tports"), "indent with spaces"},
           {replaced(kClean, "EgressPolicy", "NetworkPolicy"), "expected EgressPolicy"},
           {replaced(kClean, "v1alpha1", "v2"), "expected postern.dev/v1alpha1"},
           {replaced(kClean, "{name: test}", "{name: test, deny: []}"), R"(unknown field "deny")"},
           {replaced(kClean, "\n  egress", "\n\x04  egress"), R"(p.yaml:5:1: the control character \x04)"},
           {utf16(u"kind: x", false).substr(2), "save it as UTF-8"},
           {"a: &a [*a]", "inside the value"},
       }) {
    EXPECT_TRUE(text_refused(text, part)) << printable(text);
  }
  EXPECT_TRUE(fails_with([] { read_policy_text(kExamples / "absent.yaml"); }, "absent.yaml: No such file"));
  EXPECT_TRUE(fails_with([] { read_policy_text(kExamples); }, "Is a directory"));
}

TEST(PolicyFile, AnAliasRepeatsAValue) {
  const Policy policy =
      load_spec("egress: [{hosts: [a.test], ports: &web [1, 2]}, {hosts: [b.test], ports: *web}]");
  EXPECT_EQ(policy.egress.at(1).ports, (std::vector<std::uint16_t>{1, 2}));
}

TEST(PolicyLimits, TenThousandRulesLoad) {
  const Matcher matcher(
      load_policy(document("\n egress:\n" + numbered(" - hosts: [h{}.test]\n", 10'000)), "p", {}), {});
  EXPECT_EQ(matcher.judge_connection("h11000.test", 443).rule_name, "egress[9999]");
}

TEST(PolicyLimits, EachIsNamedWhenPassed) {
  std::string bomb = "a0: &a0 [x]\n";
  for (int i = 1; i < 30; ++i) bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}]\n", i, i - 1);
  EXPECT_TRUE(text_refused(bomb, "aliases expanded"));
  EXPECT_TRUE(text_refused("- &a " + repeated("x", 10'000) + repeated("\n- *a", 1000), "aliases expanded"));
  EXPECT_TRUE(text_refused("- &a x" + repeated("\n- *a", kMaxYamlAliases + 1), "more aliases"));
  EXPECT_TRUE(text_refused(repeated("[", 1'000'000), "nesting"));
  EXPECT_TRUE(text_refused(repeated("- ", 100), "nesting"));
  EXPECT_TRUE(text_refused(std::string(kMaxYamlBytes + 1, '#'), "limit of 4 MiB"));
  EXPECT_TRUE(fails_with([] { read_policy_text("/dev/zero"); }, "limit of 4 MiB"));
  EXPECT_TRUE(text_refused(document("\n deny:\n" + repeated(" - x\n", kMaxRules + 1)), "limit of 20000"));

  const std::string ranges = "egress: [{cidrs: [" + numbered("'fd00::{}',", 256) + "], ports: [";
  EXPECT_NO_THROW(load_spec(ranges + numbered("{},", 256) + "]}]"));
  EXPECT_TRUE(
      spec_refused(ranges + numbered("{},", 257) + "]}]", "cidrs times ports is over the limit of 65536"));
  EXPECT_TRUE(
      spec_refused("deny: [{hosts: [" + numbered("h{},", 513) + "], ports: [" + numbered("{},", 512) + "]}]",
                   "hosts times ports"));
}

TEST(TextEncoding, ConvertsWideTextAndLeavesOtherBytesAlone) {
  EXPECT_EQ(decode_text(utf16(u"a\u00e9\u20ac\U0001f511\r\n", true)), "a\u00e9\u20ac\U0001f511\r\n");
  EXPECT_EQ(decode_text(std::string_view("\xff\xfe\0\0k\0\0\0", 8)), "k");
  EXPECT_EQ(decode_text("\xe9\r\n"), "\xe9\r\n");
  EXPECT_THROW(decode_text(utf16(u"ab", false) + "c"), Error);
  EXPECT_THROW(decode_text(utf16(std::u16string{0xd800, 'a'}, false)), Error);
  EXPECT_THROW(decode_text(utf16(std::u16string{0xdc00}, false)), Error);
}

TEST(YamlReader, ReadsTypedScalars) {
  const YamlNode root = YamlNode::parse("a: '12'\nb: Yes\nc: 1.5", "s.yaml");
  EXPECT_EQ(root.require("a").integer(1, 12), 12);
  EXPECT_TRUE(root.require("b").boolean());
  EXPECT_TRUE(
      fails_with([&] { root.require("a").integer(1, 11); }, "s.yaml:1:4: a: expected a whole number"));
  EXPECT_TRUE(fails_with([&] { root.require("c").integer(1, 11); }, R"(found "1.5")"));
}

TEST(Examples, EachIsValid) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(kExamples)) {
    if (entry.is_directory()) continue;
    EXPECT_EQ(summarize_policy(read_policy_text(entry), entry.path().native(), {}).name, entry.path().stem());
    ++count;
  }
  EXPECT_GE(count, 3);
}

TEST(Examples, OneRepositoryAllowsAFetchButNoPush) {
  const Matcher matcher(
      load_policy(read_policy_text(kExamples / "one-repository.yaml"), "p", {{"repository", "acme/app"}}),
      {});
  EXPECT_TRUE(matcher.judge_request("github.com", 443, "POST", "/acme/app.git/git-upload-pack").allowed());
  EXPECT_FALSE(matcher.judge_request("github.com", 443, "POST", "/acme/app.git/git-receive-pack").allowed());
  EXPECT_FALSE(matcher.judge_request("github.com", 443, "POST", "/acme/other.git/git-upload-pack").allowed());
}

std::string check_output(const std::string& file, const Parameters& parameters, bool json, int status) {
  testing::internal::CaptureStdout();
  const int returned = check_policy(file, parameters, json);
  std::string output = testing::internal::GetCapturedStdout();
  EXPECT_EQ(returned, status);
  return output;
}

TEST(PolicyCheck, SummarisesAPolicyWithOrWithoutItsParameters) {
  const std::string file = kExamples / "one-repository.yaml";
  EXPECT_EQ(check_output(file, {}, false, 0),
            "policy one-repository is valid\n"
            "  digest      unknown until every parameter is set\n"
            "  rules       3 egress, 0 deny, 0 ingress\n"
            "  secrets     github\n"
            "  parameters  repository (needs --set repository=VALUE), id\n");
  const Parameters parameters{{"repository", "acme/app"}};
  EXPECT_EQ(boost::json::parse(check_output(file, parameters, true, 0)).at("digest").as_string(),
            policy_digest(load_policy(read_policy_text(file), file, parameters)));
}

TEST(PolicyCheck, FindsASlipBesideAParameterThatHasNoValue) {
  const MemoryFile file(document("{parameters: [{name: h}], egress: [{hosts: ['https://${h}']}]}"));
  const boost::json::value report = boost::json::parse(check_output(file.path(), {}, true, 1));
  EXPECT_FALSE(report.at("valid").as_bool());
  EXPECT_NE(report.at("error").as_string().find(R"("https://${h}" is a URL)"), std::string::npos);
}

TEST(PolicyCheck, PrintsNoCommandThatCiWouldObey) {
  const MemoryFile risky(document("{egress: [{name: '##[error]x ## y', hosts: [a.test]}]}"));
  const std::string text = check_output(risky.path(), {}, false, 0);
  EXPECT_NE(text.find(R"(#\x23[error]x ## y: a.test)"), std::string::npos) << text;
  const std::string json = check_output(risky.path(), {}, true, 0);
  EXPECT_EQ(boost::json::parse(json).at("warnings").at(0).at("rule").as_string(), "##[error]x ## y");

  const MemoryFile invalid(document("{egress: [{hosts: ['##[error]x']}]}"));
  testing::internal::CaptureStderr();
  check_output(invalid.path(), {}, false, 1);
  const std::string message = testing::internal::GetCapturedStderr();
  for (const std::string& output : {text, json, message, check_output(invalid.path(), {}, true, 1)}) {
    EXPECT_NE(output.find("[error]x"), std::string::npos) << output;
    EXPECT_EQ(output.find("##["), std::string::npos) << output;
  }
}

}  // namespace
}  // namespace postern
