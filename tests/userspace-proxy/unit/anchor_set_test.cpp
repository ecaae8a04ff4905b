// The vector search for anchors, against a plain one.
#include "userspace-proxy/mask/anchor_set.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace postern::proxy {
namespace {

using Places = std::multiset<std::pair<std::size_t, std::size_t>>;

Places found_by_set(const std::vector<std::string>& anchors, std::string_view text) {
  // With no byte to spare behind it, so that the sanitizer sees a read past its end.
  const std::vector<char> exact(text.begin(), text.end());
  Places places;
  AnchorSet(anchors).for_each_place({exact.data(), exact.size()}, [&](std::size_t anchor, std::size_t place) {
    places.emplace(anchor, place);
  });
  return places;
}

TEST(Anchors, OfEachKindAreFoundAtEveryPlaceOfEveryLength) {
  // More than a sieve holds; short ones; and ones that are not ASCII.
  const std::vector<std::string> anchors{"sk-a", "c2st", "NrLW", "zay1", "ghp_", "Z2hw",       "docF",
                                         "naHB", "AKIA", "x",    "yz",   "uvw",  "\xc3\xa9pq", "rst\xff"};
  for (const std::size_t size : {4, 127, 128, 130, 131, 132, 258, 259, 260, 400}) {
    for (std::size_t number = 0; number < anchors.size(); ++number) {
      for (std::size_t place = 0; place + anchors[number].size() <= size; ++place) {
        std::string text(size, place % 2 == 0 ? '.' : '\x80');
        text.replace(place, anchors[number].size(), anchors[number]);
        ASSERT_EQ(found_by_set({anchors[number]}, text), (Places{{0, place}})) << number << " in " << size;
        ASSERT_EQ(found_by_set(anchors, text).count({number, place}), 1) << number << " in " << size;
      }
    }
  }
}

TEST(Anchors, AreFoundJustWhereAPlainSearchFindsThem) {
  // These share their low four bits, which are all that a sieve sees.
  constexpr std::string_view kLetters = "aqA1brB2\xe1\xe2";
  std::mt19937 random(1);
  const auto word = [&](std::size_t size, std::size_t letters) {
    std::string text(size, ' ');
    for (char& letter : text) letter = kLetters[random() % letters];
    return text;
  };
  std::size_t total = 0;
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> anchors(1 + random() % 20);
    for (std::string& anchor : anchors)
      anchor = random() % 8 == 0 ? word(1 + random() % 4, kLetters.size()) : word(4, 8);
    std::string text(random() % 1000, ' ');
    for (int pieces = random() % 12; pieces > 0; --pieces) {
      const std::string piece = random() % 2 == 0 ? anchors[random() % anchors.size()] : word(9, 10);
      text.insert(random() % (text.size() + 1), piece);
    }
    Places expected;
    for (std::size_t number = 0; number < anchors.size(); ++number) {
      for (std::size_t at = 0; (at = text.find(anchors[number], at)) != std::string::npos; ++at)
        expected.emplace(number, at);
    }
    ASSERT_EQ(found_by_set(anchors, text), expected) << "round " << round;
    total += expected.size();
  }
  EXPECT_GT(total, 2000);
}

TEST(Anchors, ThatTheEndCutsOffAreFoundByTheirEarliestStart) {
  const AnchorSet anchors({"abcd", "bcxy", "z"});
  EXPECT_EQ(anchors.first_cut_off("..abc"), 2);
  EXPECT_EQ(anchors.first_cut_off("...bc"), 3);
  EXPECT_EQ(anchors.first_cut_off("a"), 0);
  EXPECT_EQ(anchors.first_cut_off(".abcd"), 5);
  EXPECT_EQ(anchors.first_cut_off("....z"), 5);
  EXPECT_EQ(anchors.first_cut_off(""), 0);
}

}  // namespace
}  // namespace postern::proxy
