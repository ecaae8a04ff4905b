// What is looked for in a request and taken out of it, at every split of its body.
#include <gtest/gtest.h>

#include "userspace-proxy/guards/lfs_batch.hpp"
#include "userspace-proxy/http/method_override.hpp"
#include "userspace-proxy/settings/upload_budget.hpp"

namespace postern::proxy {
namespace {

using std::string_literals::operator""s;

constexpr std::string_view kForm = "application/x-www-form-urlencoded";
constexpr std::string_view kMultipart = "multipart/form-data; boundary=b";
constexpr std::string_view kJson = "application/json";

Head post(std::string_view type) {
  return {
      .method = "POST", .fields = type.empty() ? Fields{} : Fields{{"Content-Type", type}}, .has_body = true};
}

std::string part(const std::string& head, const std::string& content = "DELETE") {
  return "--b\r\n" + head + "\r\n\r\n" + content + "\r\n--b--\r\n";
}

using Bodies = std::vector<std::pair<std::string_view, std::string>>;

TEST(MethodField, IsFoundBeforeItsValueAtEverySplit) {
  for (const auto& [type, body] :
       Bodies{{kForm, "_method=DELETE"},
              {"", "a=1&%5f%4dethod=DELETE"},
              {kForm, "a=1;.method=DELETE"},
              {kForm, std::string(200, '+') + "%20_method[]=DELETE"},
              {"multipart/form-data", "_method=DELETE"},
              {kMultipart, part(R"(Content-Disposition: form-data; name="_method")")},
              {kMultipart, part("CONTENT-DISPOSITION: form-data;\r\n name=_method")},
              {kMultipart, part(R"(Content-Disposition: form-data; name="_me\thod")")},
              {kMultipart, part("Content-ID: _method")},
              {kMultipart, part("Content-Disposition: form-data; name=\"_met\r\nhod\"")},
              {kMultipart, part("Content-Disposition: form-data; name=.\nme\r\nthod\r\nX: 1")},
              {kMultipart, part("Content-Disposition: form-data; name=\"_met\0;x\r\nhod\""s)},
              {kMultipart, part("Content-Disposition: form-data; name=\"\0x\r\n_method\""s)},
              {kJson, "{\0\"\0_\0m\0e\0t\0h\0o\0d\0\"\0"s},
              {kJson, R"({"a":["}\"",{"b":1}],"_method":"DELETE"})"},
              {"application/vnd.api+json", R"({"\u005fmethod":"DELETE"})"}}) {
    const std::string_view before_value = std::string_view(body).substr(0, body.find("DELETE"));
    for (std::size_t split = 0; split <= before_value.size(); ++split) {
      MethodFieldWatch watch(post(type));
      watch.finds(before_value.substr(0, split));
      EXPECT_TRUE(watch.finds(before_value.substr(split))) << body << ' ' << split;
    }
  }
}

TEST(MethodField, IsNotSeenInContent) {
  for (const auto& [type, body] :
       Bodies{{kForm, "payment_method=card&note=_method=x&_methods=1"},
              {kMultipart, part(R"(Content-Disposition: form-data; name="payment_method")",
                                R"(<input name="_method"> &_method=x)")},
              {kJson, R"({"a":"_method","b":{"_method":1},"c":["x","_method"],"d":"\",\"_method\":"})"},
              {kJson, R"(["_method","_method"])"},
              {kMultipart, part("Content-Disposition: form-data; name=_met", "hod ")},
              {"application/connect+json", "\0\0\0\0\2{}"s},
              {"multipart/related; boundary=b; type=application/json", part("Content-ID: a", "\0"s)},
              {"application/octet-stream", "_method=DELETE"}}) {
    MethodFieldWatch watch(post(type));
    for (const char& c : body) EXPECT_FALSE(watch.finds({&c, 1})) << body;
  }
}

TEST(MethodField, CannotBeSeenInAnotherCharsetOrACompressedForm) {
  for (const std::string_view kind : {kForm, kMultipart, kJson}) {
    const auto is_blind = [&](const char* parameters) {
      const std::string type = std::string(kind) + parameters;
      return MethodFieldWatch(post(type)).is_blind();
    };
    for (const char* plain : {"", "; charset=UTF-8", ";charset=\"us-ascii\"; a=b", "; charset=ISO-8859-1"}) {
      EXPECT_FALSE(is_blind(plain)) << kind << plain;
    }
    for (const char* foreign : {"; charset=ibm037", ";CHARSET = \"utf-16\"", "; charset=utf-8; charset=utf-7",
                                "; charset*=''ibm037"}) {
      EXPECT_TRUE(is_blind(foreign)) << kind << foreign;
    }
    Head compressed = post(kind);
    compressed.fields.push_back({"Content-Encoding", "gzip"});
    EXPECT_EQ(MethodFieldWatch(compressed).is_blind(), kind != kJson);
    EXPECT_FALSE(MethodFieldWatch(compressed).finds("\x1f\x8b\x08\0"s));
  }
  EXPECT_FALSE(MethodFieldWatch(post("text/plain; charset=utf-16")).applies());
}

TEST(MethodOverride, IsReadFromHeadersAndTheQuery) {
  const Head request{
      .query = "?a=1;_METHOD=%70ut&%24httpMethod=patch&payment_method=x",
      .fields = {{"X_HTTP_Method_Override", "delete"}, {"X-HTTP-Method", "MERGE"}, {"X-Other", "x"}}};
  EXPECT_EQ(overriding_methods(request), (std::vector<std::string>{"DELETE", "MERGE", "PUT", "PATCH"}));
}

TEST(LfsBatch, HasAnOperationOnlyIfEveryParserWouldAgree) {
  const Head request = post("application/vnd.git-lfs+json; charset=utf-8");
  const std::string download = R"({"objects":[{"operation":"upload"}],"operation":"download"})";
  EXPECT_EQ(read_lfs_operation(request, download), LfsOperation::download);
  EXPECT_EQ(read_lfs_operation(request, R"({"operation":"\u0075pload"})"), LfsOperation::upload);
  EXPECT_EQ(read_lfs_operation(request, R"({"a":"x","op\u0065ration":"down\u006coad","b":"y"} )"),
            LfsOperation::download);
  for (const char* body :
       {"", "{}", "[]", R"({"operation":"download")", R"({"operation":{"operation":"download"}})",
        R"({"operation":1,"":"download"})", R"([{"operation":"download"}])",
        R"({"operation":"upload","operation":"download"})",
        R"({"operation":"download","OPERATION":"upload"})",
        R"({"operation":"download","\u004fperation":"upload"})",
        R"({"operation":"download"}{"operation":"upload"})", R"({"operation":"download"/**/})",
        R"({"operation":["download"]})", R"({"operation":"Download"})"}) {
    EXPECT_EQ(read_lfs_operation(request, body), LfsOperation::unread) << body;
  }
  Head encoded = request;
  encoded.fields.push_back({"Content-Encoding", "gzip"});
  for (const Head& other : {post(kForm), post(""), post("application/json; charset=utf-7"), encoded}) {
    EXPECT_EQ(read_lfs_operation(other, download), LfsOperation::unread);
  }
}

TEST(UploadAccounts, FollowARuleThatMoves) {
  const auto rule = [](const char* name, const char* host) {
    return EgressRule{.name = name, .hosts = {host}, .max_upload = 1};
  };
  const auto before =
      upload_account_keys({.egress = {rule("egress[0]", "a"), rule("egress[1]", "a"), rule("named", "b")}});
  const auto after = upload_account_keys({.egress = {rule("egress[0]", "new"), rule("named", "c"),
                                                     rule("egress[2]", "a"), rule("egress[3]", "a")}});
  EXPECT_EQ(before, (std::vector{after[2], after[3], after[1]}));
  EXPECT_NE(before[0], before[1]);
  EXPECT_NE(before[0], after[0]);
}

}  // namespace
}  // namespace postern::proxy
