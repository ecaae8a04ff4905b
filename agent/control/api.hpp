// The routes of the control socket, as docs/api.md gives them. Each is one request to the manager.
#pragma once

#include <variant>

#include "agent/front/http_server.hpp"
#include "agent/front/manager_link.hpp"

namespace postern {

using ControlOrder =
    std::variant<request::GetNode, request::GetRecords, request::AddSandbox, request::GetSandbox,
                 request::UpdateSandbox, request::RemoveSandbox, request::ReplaceWorker, request::GetDenials,
                 request::TryGrant, request::BindPod>;
// Returns the reply as JSON, or throws ManagerRefusal or Error.
using AskManager = std::function<Async<Secret>(ControlOrder)>;

HttpService control_api(AskManager ask);

}  // namespace postern
