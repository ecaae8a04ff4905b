// A lease's life against a provider that answers anything. The first byte picks the provider's block, and
// each later line is a reply: a status, a space and a body. No socket is opened.
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <charconv>
#include <memory>

#include "common/providers/provider.hpp"

namespace postern::minter {
namespace {

constexpr std::string_view kRootKey = "the-root-key";
constexpr std::array kBlocks{
    R"("kind":"litellm","models":["small"])",
    R"("kind":"githubApp","appId":"1","repositories":["o/a"],"permissions":{"contents":"read"})",
    R"("kind":"vault","path":"kv/data/a","field":["key"])",
    R"("kind":"vault","role":"r","path":"aws/creds/a","field":["access_key","secret_key"])",
    R"("kind":"oauth2","clientId":"c","scopes":["read"],"revocationUrl":"https://p.test/revoke")",
    R"("kind":"oauth2","clientId":"c","clientAuth":"post")",
};

class ScriptedReplies final : public Transport {
 public:
  explicit ScriptedReplies(std::string_view lines) : lines_(lines) {}

  // No reply chooses where a request goes.
  Response perform(const Request& request) override {
    assert(request.url.starts_with("https://p.test/base/") || request.url == "https://p.test/base" ||
           request.url == "https://p.test/revoke");
    assert(request.url.find(kRootKey) == std::string::npos);
    const std::string_view line = lines_.substr(0, lines_.find('\n'));
    lines_.remove_prefix(std::min(line.size() + 1, lines_.size()));
    if (line.empty()) throw Error("cannot reach the provider");
    Response response{.date = 1'800'000'000};
    const auto [end, error] = std::from_chars(line.begin(), line.end(), response.status);
    if (error != std::errc{}) throw Unanswered("the provider did not answer");
    response.body.assign(end, line.end());
    return response;
  }
  bool pause() override { return !lines_.empty(); }

 private:
  std::string_view lines_;
};

Secret make_app_key() {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_RSA_gen(1024), EVP_PKEY_free);
  const std::unique_ptr<BIO, decltype(&BIO_free)> pem(BIO_new(BIO_s_mem()), BIO_free);
  PEM_write_bio_PrivateKey(pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  char* text = nullptr;
  const long size = BIO_get_mem_data(pem.get(), &text);
  return Secret(std::string_view(text, size));
}

// A report that the agent cannot read back would leave its key unrevoked.
void check_journal_line(const JobReport& report) {
  const Secret line = encode(report);
  assert(line.reveal().size() <= kMaxReportBytes);
  assert(decode_last_report(line.reveal()).grant.handle == report.grant.handle);
}

JobReport run(Job job, Transport& replies) {
  const bool mints = job.operation == JobKind::mint;
  Session session(std::move(job), replies, check_journal_line);
  do_job(session);
  const JobReport& report = session.report;
  check_journal_line(report);
  assert(report.succeeded == report.failure.empty());
  assert(report.failure.find(kRootKey) == std::string::npos);
  assert(std::ranges::all_of(report.failure, [](unsigned char c) { return c >= ' ' && c < 0x7f; }));
  assert(report.grant.seconds <= kMaxLeaseSeconds);
  if (!mints || !report.succeeded) return report;
  const std::string_view value = report.grant.value.reveal();
  assert(!value.empty() && value.size() <= kMaxMintedBytes && value.find(kRootKey) == std::string_view::npos);
  assert(std::ranges::none_of(value, [](unsigned char c) { return c < ' ' || c == 0x7f; }));
  assert(report.grant.seconds > 0 && !report.unanswered);
  assert(!report.grant.handle.empty() || report.grant.irrevocable);
  return report;
}

void live(std::string_view input) {
  static const Secret kAppKey = make_app_key();
  const char* block = kBlocks.at(static_cast<unsigned char>(input[0]) % kBlocks.size());
  Job job{.lease = "lease",
          .source = {.provider = fmt::format(R"({{{},"url":"https://p.test/base"}})", block)}};
  for (const char* field : {"adminSecret", "tokenSecret", "jwtSecret", "clientSecret"})
    job.source.keys[field] = Secret(kRootKey);
  job.source.keys["keySecret"] = kAppKey;
  ScriptedReplies replies(input.substr(1));
  const JobReport minted = run(job, replies);
  job.grant = minted.grant;
  if (minted.succeeded) {
    job.operation = minted.grant.renewable ? JobKind::renew : JobKind::mint;
    job.grant = run(job, replies).grant;
  }
  job.operation = JobKind::revoke;
  if (!job.grant.handle.empty()) run(job, replies);
}

}  // namespace
}  // namespace postern::minter

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size > 0) postern::minter::live({reinterpret_cast<const char*>(data), size});
  return 0;
}
