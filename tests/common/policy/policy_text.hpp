// Policies from short YAML, and the errors that they give.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <utility>

#include "common/error.hpp"
#include "common/policy/loader/loader.hpp"

namespace postern {

// The spec starts on line 4.
inline std::string document(const std::string& spec) {
  return "apiVersion: postern.dev/v1alpha1\nkind: EgressPolicy\nmetadata: {name: test}\nspec: " + spec + "\n";
}

inline Policy load_spec(const std::string& fields, const Parameters& parameters = {}) {
  return load_policy(document("{" + fields + "}"), "p.yaml", parameters);
}

inline Cidr cidr(std::string_view text) {
  return Cidr::parse(text).value();
}

template <typename Action>
testing::AssertionResult fails_with(const Action& action, std::string_view part) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "wanted \"" << part << "\" in: " << error.what();
  }
  return testing::AssertionFailure() << "wanted \"" << part << "\", but there was no error";
}

inline testing::AssertionResult text_refused(const std::string& text, std::string_view part) {
  return fails_with([&] { load_policy(text, "p.yaml", {}); }, part);
}

inline testing::AssertionResult spec_refused(const std::string& fields, std::string_view part,
                                             const Parameters& parameters = {}) {
  return fails_with([&] { load_spec(fields, parameters); }, part);
}

// Inputs, each with what it must give.
using Cases = std::initializer_list<std::pair<std::string, std::string>>;

}  // namespace postern
