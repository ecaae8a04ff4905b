#include "userspace-proxy/mask/anchor_set.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <cstring>

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxInSieve = 8;

using Lanes = signed char __attribute__((vector_size(32)));
using Pairs = std::int16_t __attribute__((vector_size(32)));
constexpr std::size_t kBlock = 4 * sizeof(Lanes);

template <typename Vector>
[[gnu::always_inline]] inline bool any_of(const Vector& hits) {
  std::array<std::uint64_t, 4> words{};
  std::memcpy(words.data(), &hits, sizeof hits);
  return (words[0] | words[1] | words[2] | words[3]) != 0;
}

[[gnu::always_inline]] inline bool holds_either(const char* block, std::int16_t one, std::int16_t other) {
  Pairs hits{};
  for (std::size_t part = 0; part < kBlock; part += sizeof(Pairs)) {
    Pairs pairs;
    std::memcpy(&pairs, block + part, sizeof pairs);
    hits |= (pairs == one) | (pairs == other);
  }
  return any_of(hits);
}

// The first block of places, from `start` on, at which `anchor` may begin; or where less than a block is
// left.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
std::size_t
skip_blocks(std::string_view text, std::size_t start, std::size_t places, std::string_view anchor) {
  // A short anchor has its last byte compared again.
  std::array<std::size_t, kMaxAnchorLength> offsets{};
  std::array<Lanes, kMaxAnchorLength> wanted{};
  for (std::size_t i = 0; i < kMaxAnchorLength; ++i) {
    offsets[i] = std::min(i, anchor.size() - 1);
    wanted[i] = Lanes{} + static_cast<signed char>(anchor[offsets[i]]);
  }
  // Wherever four bytes begin, their middle pair or their last is at an even place. Few blocks have either,
  // and looking takes a third of the time.
  const bool has_pairs = anchor.size() >= 4;
  std::array<std::int16_t, 2> pairs{};
  for (std::size_t i = 0; has_pairs && i < pairs.size(); ++i) std::memcpy(&pairs[i], &anchor[i + 1], 2);
  for (; start + kBlock <= places; start += kBlock) {
    if (has_pairs && !holds_either(text.data() + start + 2, pairs[0], pairs[1])) continue;
    Lanes hits{};
    for (std::size_t part = 0; part < kBlock; part += sizeof(Lanes)) {
      Lanes all = ~Lanes{};
      for (std::size_t i = 0; i < kMaxAnchorLength; ++i) {
        Lanes bytes;
        std::memcpy(&bytes, text.data() + start + part + offsets[i], sizeof bytes);
        all &= bytes == wanted[i];
      }
      hits |= all;
    }
    if (any_of(hits)) break;
  }
  return start;
}

#ifdef __x86_64__
// The shuffle gives zero for a byte with its high bit set, so only ASCII gets through a sieve.
bool fits_a_sieve(std::string_view anchor) {
  return __builtin_cpu_supports("avx2") && anchor.size() == kMaxAnchorLength &&
         std::ranges::all_of(anchor, [](char c) { return static_cast<unsigned char>(c) < 0x80; });
}

// As skip_blocks(), for all of a sieve's anchors at once.
__attribute__((target("avx2"))) std::size_t sift_blocks(std::string_view text, std::size_t start,
                                                        std::size_t places, const AnchorSet::Sieve& sieve) {
  std::array<Lanes, kMaxAnchorLength> tables{};
  for (std::size_t i = 0; i < kMaxAnchorLength; ++i)
    tables[i] = Lanes(_mm256_broadcastsi128_si256(std::bit_cast<__m128i>(sieve[i])));
  for (; start + kBlock <= places; start += kBlock) {
    Lanes hits{};
    for (std::size_t part = 0; part < kBlock; part += sizeof(Lanes)) {
      Lanes all = ~Lanes{};
      for (std::size_t i = 0; i < kMaxAnchorLength; ++i) {
        __m256i bytes;
        std::memcpy(&bytes, text.data() + start + part + i, sizeof bytes);
        all &= Lanes(_mm256_shuffle_epi8(__m256i(tables[i]), bytes));
      }
      hits |= all;
    }
    if (_mm256_testz_si256(__m256i(hits), __m256i(hits)) == 0) break;
  }
  return start;
}
#else
bool fits_a_sieve(std::string_view) {
  return false;
}

std::size_t sift_blocks(std::string_view, std::size_t start, std::size_t, const AnchorSet::Sieve&) {
  return start;
}
#endif

}  // namespace

AnchorSet::AnchorSet(std::vector<std::string> anchors) : anchors_(std::move(anchors)) {
  const auto has_room = [](const Pass& pass) { return pass.has_sieve && pass.anchors.size() < kMaxInSieve; };
  for (std::size_t number = 0; number < anchors_.size(); ++number) {
    const std::string& anchor = anchors_[number];
    if (!fits_a_sieve(anchor)) {
      passes_.push_back({.anchors = {number}});
      continue;
    }
    auto pass = std::ranges::find_if(passes_, has_room);
    if (pass == passes_.end()) pass = passes_.insert(pass, {.has_sieve = true});
    for (std::size_t i = 0; i < kMaxAnchorLength; ++i)
      pass->sieve[i][static_cast<unsigned char>(anchor[i]) & 15U] |= 1U << pass->anchors.size();
    pass->anchors.push_back(number);
  }
}

// For so short a needle, memmem() goes byte by byte.
void AnchorSet::for_each_place(std::string_view text, const Visit& visit) const {
  for (const Pass& pass : passes_) {
    const std::string& first = anchors_[pass.anchors.front()];
    if (text.size() < first.size()) continue;
    const std::size_t places = text.size() - first.size() + 1;
    for (std::size_t start = 0; start < places; start += kBlock) {
      if (start + kBlock <= places) {
        start = pass.has_sieve ? sift_blocks(text, start, places, pass.sieve)
                               : skip_blocks(text, start, places, first);
      }
      const std::string_view block = text.substr(start, kBlock + first.size() - 1);
      for (const std::size_t number : pass.anchors) {
        for (std::size_t at = 0; (at = block.find(anchors_[number], at)) != std::string_view::npos; ++at)
          visit(number, start + at);
      }
    }
  }
}

std::size_t AnchorSet::first_cut_off(std::string_view text) const {
  std::size_t first = text.size();
  for (const std::string_view anchor : anchors_) {
    for (std::size_t size = 1; size < anchor.size() && size <= text.size(); ++size) {
      if (text[text.size() - size] == anchor[0] && text.ends_with(anchor.substr(0, size)))
        first = std::min(first, text.size() - size);
    }
  }
  return first;
}

}  // namespace postern::proxy
