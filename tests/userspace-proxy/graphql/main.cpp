// graphql-fields: takes the body of a POST on each line, and prints its operations, or "!" and its flaw.
#include <iostream>

#include "userspace-proxy/graphql/request.hpp"

int main() {
  using namespace postern;  // NOLINT(google-build-using-namespace)
  std::ios::sync_with_stdio(false);
  for (std::string body; std::getline(std::cin, body);) {
    std::vector<Operation> operations;
    proxy::graphql::ReplyShape shape;
    const auto flaw = proxy::graphql::read_request({.method = "POST"}, body, {}, operations, shape);
    std::cout << (flaw ? '!' + *flaw : list_operations(operations, 1 << 20)) << '\n';
  }
}
