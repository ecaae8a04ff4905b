// Takes the JSON events out of AWS's binary event stream, as it goes by.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace postern::proxy::llm {

// It only observes, so it leaves the checksums to the client.
class EventStreamReader {
 public:
  // A longer message is skipped. Those that state usage are short.
  static constexpr std::size_t kMaxMessageBytes = 16384;

  // InvokeModel wraps each of a model's events in base64, and `on_event` gets what is inside.
  void feed(std::string_view bytes, const std::function<void(std::string_view)>& on_event);

 private:
  std::string message_;
  std::size_t to_skip_ = 0;
};

}  // namespace postern::proxy::llm
