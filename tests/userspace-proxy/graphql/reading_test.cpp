// What is read in a GraphQL document and in a request, and what is refused.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "common/sha256.hpp"
#include "userspace-proxy/graphql/document.hpp"
#include "userspace-proxy/graphql/request.hpp"

namespace postern::proxy::graphql {
namespace {

using Cases = std::initializer_list<std::pair<std::string, std::string>>;

std::string outcome(const std::optional<std::string>& flaw, const std::vector<Operation>& operations) {
  return flaw ? '!' + *flaw : list_operations(operations, 1 << 20);
}

std::string in_document(std::string_view text) {
  std::vector<Operation> operations;
  return outcome(read_document(text, operations), operations);
}

std::string in_request(const Head& request, std::string_view body) {
  const EgressRule rule{.keep = {.query = {"tenant"}}};
  std::vector<Operation> operations;
  ReplyShape shape;
  return outcome(read_request(request, body, rule, operations, shape), operations);
}

std::string in_body(std::string_view body) {
  return in_request({.method = "POST"}, body);
}

std::string in_url(std::string_view query) {
  return in_request({.method = "GET", .query = query}, "");
}

// A case expects these operations, or after "!" a refusal with these words.
void expect(std::string (*read)(std::string_view), Cases cases) {
  for (const auto& [input, wanted] : cases) {
    const std::string found = read(input);
    if (wanted.starts_with('!')) {
      EXPECT_THAT(found, AllOf(testing::StartsWith("!"), testing::HasSubstr(wanted.substr(1))))
          << input.substr(0, 200);
    } else {
      EXPECT_EQ(found, wanted) << input.substr(0, 200);
    }
  }
}

// Each {0} is the number of the repeat, and {1} that of the next.
std::string repeated(std::string_view pattern, std::size_t count) {
  std::string text;
  for (std::size_t n = 0; n < count; ++n) text += fmt::format(fmt::runtime(pattern), n, n + 1);
  return text;
}

TEST(GraphqlDocument, GivesTheRootFieldsOfEveryOperation) {
  expect(in_document,
         {{"{a b{c} a}", "query:a,query:b"},
          {"mutation{allowed:merge(x:{y:[1,-2.5e+3,$z]})@skip(if:true){id}}", "mutation:merge"},
          {"query A($a:[T!]!=[]@d){a} mutation B{b} subscription C{c}", "query:a,mutation:b,subscription:c"},
          {"{...{a ...on Other @d{b{...{c}}}}}", "query:a,query:b"},
          {"query mutation{query on:fragment}", "query:query,query:fragment"},
          {"{__typename __schema{types{name}} __typename:__type}", "query:__schema,query:__type"},
          {"{__typename}", ""},
          {"\ufeff\"says\" query(\"says\" $a:T){a}", "query:a"},
          {"", "!not a GraphQL operation"},
          {"{a} type T{b:T}", "!not a GraphQL operation or fragment, at byte 4"},
          {"{a(x:1b:2)}", "!not GraphQL"},
          {"{a /* } mutation { b */}", "!not GraphQL"},
          {"fragment F on T{a}", "!no operation"}});
}

TEST(GraphqlDocument, FollowsFragments) {
  expect(in_document,
         {{"mutation{...A} fragment A on T{...B x:a{...C}} fragment B on T{b} fragment C on T{c}",
           "mutation:a,mutation:b"},
          {"{...A} mutation{...A} fragment A on T{a}", "query:a,mutation:a"},
          {"{...A} fragment A on T{a ...B} fragment B on T{...A ...B b}", "query:a,query:b"},
          {"fragment A on T{a} {...A} fragment B on T{b} fragment A on T{c}", "query:a,query:c"},
          {"{...__typename} fragment __typename on T{a}", "query:a"},
          {"{...F0}" + repeated("fragment F{0} on T{{...F{1} ...F{1}}}", 200) + "fragment F200 on T{a}",
           "query:a"},
          {"{...A} fragment A on T{...A}", "!no operation"},
          {"{a ...Stored}", "!does not define the fragment Stored"}});
}

TEST(GraphqlDocument, RefusesCommentsThatServersEndInDifferentPlaces) {
  expect(in_document, {{"{a # b \"c\" }\r\n d\re} # f", "query:a,query:d,query:e"},
                       {"{a #\r b\n}", "!line end"},
                       {"{a #\u2028 b\n}", "!line end"},
                       {"{a #\u0085 b\n}", "!line end"},
                       {"{a #\f b\n}", "!control character"},
                       {std::string("{a #\0 b\n}", 9), "!control character"},
                       {"{ #\"\n a { #\"\n b #\"\n } #\"\n }", "!unpaired quote"},
                       {"{a(x:\"\\\\\") #\n b}", "!unpaired quote"},
                       {"# café\n{a(x:1 # é\n y:2){ # é\n b ...F}} fragment F on T{ # é\n c}", "query:a"},
                       {"{ #éééééé b\n a}", "!among the root fields"},
                       {"{...F} fragment F on T{...on #é\n T{a}}", "!among the root fields"},
                       {"{a{b #éééééééé\n # } c {\n d}}", "!a bracket or a quote"}});
}

TEST(GraphqlDocument, RefusesStringsThatServersEndInDifferentPlaces) {
  expect(in_document,
         {{R"({a(x:"\"} # é \\\u0022 \u{1F600}\ud83d\ude00" y:"") b})", "query:a,query:b"},
          {"{a(x:\"\"\"\r\n \"} \"\" \\n \\\" # \"\"\" y:[\"\"\"z\"\"\"]) b}", "query:a,query:b"},
          {R"({a(x:"""\""") b(x:""")})", "!block string"},
          {R"({a(x:["""a"""" b"])})", "!block string"},
          {R"({a(x:"""""")})", "!block string"},
          {R"({a(x:["""a"]) b(x:["c"""])})", "!block string in a list"},
          {R"({a(x:["a""b"])})", "!follows a string"},
          {"{a(x:\"\n\")}", "!not closed"},
          {"{a(x:\"\r\")}", "!control character"},
          {"{a(x:\"\xc3\")}", "!broken character"},
          {R"({a(x:"\x22")})", "!escape"},
          {R"({a(x:"\ud83d")})", "!escape"}});
}

TEST(GraphqlDocument, HasLimits) {
  const auto nested = [](std::size_t depth) { return repeated("{{a", depth) + std::string(depth, '}'); };
  const std::string name(kMaxNameLength, 'a');
  expect(in_document,
         {{nested(kMaxDepth), "query:a"},
          {nested(kMaxDepth + 1), "!too deeply"},
          {"{a(x:" + std::string(1 << 20, '['), "!too deeply"},
          {"{a(x:" + repeated("{{a:", 1 << 17), "!too deeply"},
          {"query($a:" + std::string(1 << 20, '['), "!too deeply"},
          {'{' + repeated("x{0}:a ", kMaxRootSelections) + '}', "query:a"},
          {'{' + repeated("x{0}:a ", kMaxRootSelections + 1) + '}', "!too many"},
          {"{...F} fragment F on T{" + repeated("a ", kMaxRootSelections) + '}', "!too many"},
          {"{a} fragment F on T{" + repeated("a ", kMaxFragmentSelections) + "} {b}", "query:a,query:b"},
          {"{a} fragment F on T{" + repeated("a ", kMaxFragmentSelections + 1) + '}', "!too many"},
          {'{' + repeated("a{0} ", kMaxOperations + 1) + '}', "!256 different"},
          {'{' + name + '}', "query:" + name},
          {'{' + name + "a}", "!256 bytes"}});
}

TEST(GraphqlRequest, ReadsEveryCallOfABody) {
  expect(in_body,
         {{R"( {"operationName":"A","query":"query A{a}\nmutation B{\u0062}","variables":{"query":"{c}"}} )",
           "query:a,mutation:b"},
          {R"({"query":"{a}","variables":null,"extensions":{"clientLibrary":{}},"id":null})", "query:a"},
          {R"([{"query":"{a}"},{"query":"mutation{b}"},{"query":"{a}"}])", "query:a,mutation:b"},
          {R"([{"query":"{a}"},{"query":"{"}])", "!in call 2"},
          {R"([[{"query":"{a}"}]])", "!JSON object"},
          {"[]", "!1 to 100"},
          {'[' + repeated(R"({{"id":1}},)", kMaxBatchSize - 1) + R"({"id":1}])", "persisted:1"},
          {'[' + repeated(R"({{"id":1}},)", kMaxBatchSize) + R"({"id":1}])", "!1 to 100"},
          {"", "!not JSON"},
          {R"({"query":"{a}"}{"query":"{b}"})", "!follow"},
          {R"({"query":"{a}","\u0071uery":"{b}"})", "!twice"},
          {R"({"query":"{a}","Query":"{b}"})", "!twice"},
          {R"({"QUERY":"{a}"})", "!'QUERY'"},
          {R"({"query":["{a}"]})", "!must be a string"},
          {R"({"query":"{a #\ud800\n b}"})", "!broken character"},
          {R"({"operationName":"Stored"})", "!no query"}});
}

TEST(GraphqlRequest, AnIdCountsUnlessItIsTheHashOfTheText) {
  const std::string hash = sha256_hex("{a}");
  const std::string automatic =
      R"("extensions":{"persistedQuery":{"version":1,"sha256Hash":")" + hash + "\"}}}";
  expect(in_body, {{'{' + automatic, "persisted:" + hash},
                   {R"({"query":"",)" + automatic, "persisted:" + hash},
                   {R"({"query":"{a}",)" + automatic, "query:a"},
                   {R"({"query":"{b}",)" + automatic, "query:b,persisted:" + hash},
                   {R"({"query":"{a}","documentId":"sha256:)" + hash + "\"}", "query:a"},
                   {R"({"query":"{a}","doc_id":7,"extensions":{"operationId":"x"}})",
                    "query:a,persisted:7,persisted:x"},
                   {R"({"id":1e1})", "!whole number"},
                   {R"({"query":"{a}","id":""})", "!empty"},
                   {R"({"query":"{a}","queryHash":"x"})", "!'queryHash'"},
                   {R"({"query":"{a}","extensions":{"hash":"x"}})", "!'hash'"},
                   {R"({"query":"{a}","extensions":"{\"id\":1}"})", "!an object"},
                   {R"({"query":"{a}","extensions":{"persistedQuery":"x"}})", "!an object"},
                   {R"({"query":"{a}","extensions":{"persistedQuery":{"md5Hash":"x"}}})", "!'md5Hash'"}});
}

TEST(GraphqlRequest, ReadsAUrl) {
  expect(in_url,
         {{"?query=mutation+%7Ba%20b%7D&variables=%7B%7D&&tenant=1&extensions=", "mutation:a,mutation:b"},
          {"?extensions=%7B%22persistedQuery%22:%7B%22sha256Hash%22:%22x%22%7D%7D&id=y",
           "persisted:x,persisted:y"},
          {"", "!no query"},
          {"?query={a}&query={b}", "!twice"},
          {"?query={a}&Query={b}", "!'Query'"},
          {"?query={a}&%71uery={b}", "!'%71uery'"},
          {"?query={a}&extensions[id]=1", "!keep.query"},
          {"?query={a}&tenant=1;query={b}", "!';'"},
          {"?query={a%23%250Ab%0A}", "!double escape"},
          {"?query={a%2}", "!broken"},
          {R"(?extensions={"id":1,"id":2})", "!twice"}});
}

TEST(GraphqlRequest, HasItsCallInTheUrlOrTheBodyButNotBoth) {
  const auto posted_to = [](std::string_view query) {
    return in_request({.method = "POST", .query = query}, R"({"query":"{a}"})");
  };
  expect(posted_to, {{"?operationName=A&tenant=1", "query:a"},
                     {"?query={b}", "!'query' in its body"},
                     {"?documentId=1", "!'documentId' in its body"},
                     {"?hash=1", "!'hash'"}});
  EXPECT_EQ(in_request({.method = "GET", .query = "?query={a}"}, "{}"), "!a GET must have no body");
}

}  // namespace
}  // namespace postern::proxy::graphql
