// Everything that the agent and a minter say to each other.
//
// A minter is `postern-minter`, started as root for one job. It confines itself, reads the job from standard
// input, and writes reports, one a line, to standard output. The last whole line counts. That is a file of
// the lease journal, so what a provider has answered outlives the agent that asked.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/address.hpp"
#include "common/secret.hpp"
#include "common/worker/parent_proxy.hpp"

namespace postern {

constexpr std::uint32_t kJobVersion = 1;
constexpr std::size_t kMaxReportBytes = 512U << 10U;
constexpr std::size_t kMaxMintedBytes = 16384;
constexpr std::uint32_t kMaxLeaseSeconds = 366 * 86400;
// With no agent to enforce its `timeout`, a minter is ended by the kernel after this long.
constexpr unsigned kMinterLifeSeconds = 90;

enum class JobKind : std::uint8_t { mint, renew, revoke };

// How a provider is reached.
struct ProviderNetwork {
  std::vector<Endpoint> resolvers;  // none: the machine's, which the agent fills in for each job
  std::map<std::string, std::vector<Address>> hosts;
  std::vector<Cidr> node_allowed;
  std::string authorities;  // PEM, trusted beside the public roots
  std::optional<ParentProxy> proxy;
  std::vector<Cidr> node_local;

  bool operator==(const ProviderNetwork&) const = default;
};

// A provider, and what it takes to use it.
struct Source {
  std::string provider;                // JSON: `kind`, and the fields of its block
  std::map<std::string, Secret> keys;  // root keys, by the field that names them
  ProviderNetwork network;
};

struct Grant {
  Secret value;
  std::map<std::string, Secret> handle;  // what renewing and revoking need; empty if nothing can be revoked
  std::uint32_t seconds = 0;             // how long it lasts from now; 0 leaves its expiry as it was
  bool renewable = false;                // otherwise a successor is minted
  bool irrevocable = false;              // the value stays valid, whatever the handle revokes
};

struct Job {
  std::uint32_t version = kJobVersion;
  JobKind operation = JobKind::mint;
  std::string lease;
  Source source;
  Grant grant;  // the last, for renew and revoke; a successor's mint gets only its predecessor's handle
};

// What a provider that refused has said about the next try.
struct RetryAdvice {
  std::uint32_t seconds = 0;  // not before this
  bool rate_limited = false;  // its backoff starts from a minute
};

struct JobReport {
  bool succeeded = false;
  std::string failure;
  RetryAdvice retry;
  bool unanswered = false;  // a request that makes a key was sent, and its fate is not known
  bool absent = false;      // revoke: the provider had no such key
  Grant grant;              // a mint that fails may still leave a handle
};

// For one job.
std::chrono::seconds timeout_of(const Source& source);

// The decoders throw Error.
Secret encode(const Job& job);
Job decode_job(std::string_view text);
Secret encode(const JobReport& report);
// Takes all that a minter wrote.
JobReport decode_last_report(std::string_view lines);

}  // namespace postern
