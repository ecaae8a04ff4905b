// What nghttp2 calls back, for http2_session.cpp alone.
#pragma once

#include <nghttp2/nghttp2.h>

#include "userspace-proxy/codec/http2_session.hpp"

namespace postern::proxy {

// nghttp2 copies the field, and puts its name in lower case.
nghttp2_nv nghttp2_field(std::string_view name, std::string_view value, std::uint8_t flags);

struct Http2Session::Callbacks {
  // Null if there is no memory.
  static const nghttp2_session_callbacks* table();

  static ssize_t offer_body(nghttp2_session* session, std::int32_t id, std::uint8_t*, std::size_t most,
                            std::uint32_t* flags, nghttp2_data_source*, void* self) noexcept;

 private:
  static int begin_fields(nghttp2_session* session, const nghttp2_frame* frame, void* self) noexcept;
  static int field(nghttp2_session*, const nghttp2_frame*, const std::uint8_t* name, std::size_t name_size,
                   const std::uint8_t* value, std::size_t value_size, std::uint8_t, void* self) noexcept;
  static int body(nghttp2_session* session, std::uint8_t, std::int32_t id, const std::uint8_t* bytes,
                  std::size_t size, void*) noexcept;
  static int received(nghttp2_session* session, const nghttp2_frame* frame, void* self) noexcept;
  static int write_body(nghttp2_session* session, nghttp2_frame* frame, const std::uint8_t* header,
                        std::size_t size, nghttp2_data_source*, void* self) noexcept;
  static int sent(nghttp2_session* session, const nghttp2_frame* frame, void* self) noexcept;
  static int closed(nghttp2_session* session, std::int32_t id, std::uint32_t code, void* self) noexcept;
};

}  // namespace postern::proxy
