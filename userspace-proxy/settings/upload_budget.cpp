#include "userspace-proxy/settings/upload_budget.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/settings/settings.hpp"

namespace postern::proxy {
namespace {

// FNV-1a, since a later version of the worker must find the same key. Only the operator picks the text.
std::uint64_t key_of(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash == 0 ? 1 : hash;
}

std::vector<std::uint64_t> account_keys(const Policy& policy, const std::string& kind,
                                        bool (*has_budget)(const EgressRule&)) {
  std::vector<std::uint64_t> keys(policy.egress.size());
  std::map<std::string, unsigned> alike;
  for (std::size_t place = 0; place < keys.size(); ++place) {
    const EgressRule& rule = policy.egress[place];
    if (!has_budget(rule)) continue;
    if (rule.name != fmt::format("egress[{}]", place)) {
      keys[place] = key_of(kind + rule.name);
      continue;
    }
    const std::string destination =
        fmt::format("{}\n{}", fmt::join(rule.hosts, ","), fmt::join(rule.ports, ","));
    keys[place] = key_of(fmt::format("{}{}\n{}", kind, destination, alike[destination]++));
  }
  return keys;
}

}  // namespace

std::vector<std::uint64_t> upload_account_keys(const Policy& policy) {
  return account_keys(policy, "", [](const EgressRule& rule) { return rule.max_upload.has_value(); });
}

std::vector<std::uint64_t> token_account_keys(const Policy& policy) {
  return account_keys(policy, "\ntokens\n",
                      [](const EgressRule& rule) { return rule.llm && rule.llm->max_tokens; });
}

UploadBudget::UploadBudget(const Settings& settings, Recorder& recorder, const EgressRule& rule)
    : limit_(rule.max_upload),
      spent_(limit_ ? recorder.upload_account(settings.upload_account_key(rule)) : nullptr) {}

bool UploadBudget::fits(std::uint64_t spent, std::uint64_t bytes) const {
  return spent <= *limit_ && bytes <= *limit_ - spent;
}

bool UploadBudget::covers(std::uint64_t bytes) const {
  return !limit_ || (spent_ != nullptr && fits(spent_->load(), bytes));
}

bool UploadBudget::spend(std::uint64_t bytes) const {
  if (!limit_ || bytes == 0) return true;
  if (spent_ == nullptr) return false;
  // A draining worker spends from the same account.
  for (std::uint64_t spent = spent_->load(); fits(spent, bytes);) {
    if (spent_->compare_exchange_weak(spent, spent + bytes)) return true;
  }
  return false;
}

Fault UploadBudget::refusal() const {
  if (spent_ == nullptr) {
    return {Reason::upload_limit,
            fmt::format("the sandbox has had {} rules with maxUpload, or the agent's tmpfs is full",
                        kUploadAccounts)};
  }
  return {Reason::upload_limit, fmt::format("{} of {} bytes are spent", spent_->load(), *limit_)};
}

}  // namespace postern::proxy
