#include "agent/kubernetes/csi/rpc_server.hpp"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <atomic>

#include "common/error.hpp"

namespace postern::kubernetes {
namespace {

using Deliver = std::function<void(RpcCall)>;

// gRPC owns it from its start until OnDone(), which comes only after it has been finished, once.
class Reactor final : public grpc::ServerGenericBidiReactor {
 public:
  Reactor(std::string method, const Deliver& deliver) : method_(std::move(method)), deliver_(deliver) {
    turn_->reactor = this;
    StartRead(&request_);
  }

  void OnReadDone(bool read) override {
    grpc::Slice bytes;
    if (!read || !request_.DumpToSingleSlice(&bytes).ok()) {
      finish(*turn_, RpcCode::invalid_argument, "the call has no request");
      return;
    }
    deliver_({method_, Secret({reinterpret_cast<const char*>(bytes.begin()), bytes.size()}),
              [turn = turn_](RpcCode code, const std::string& text) { finish(*turn, code, text); }});
  }
  void OnCancel() override {
    if (turn_->take() != nullptr) Finish(grpc::Status::CANCELLED);
  }
  void OnDone() override { delete this; }

 private:
  // The right to finish the call, which its answer and its cancellation race for.
  struct Turn {
    std::atomic<Reactor*> reactor;
    Reactor* take() { return reactor.exchange(nullptr); }
  };

  static void finish(Turn& turn, RpcCode code, const std::string& text) {
    Reactor* reactor = turn.take();
    if (reactor == nullptr) return;
    if (code != RpcCode::ok) {
      reactor->Finish({static_cast<grpc::StatusCode>(code), text});
      return;
    }
    const grpc::Slice bytes(text);
    reactor->reply_ = grpc::ByteBuffer(&bytes, 1);
    reactor->StartWriteAndFinish(&reactor->reply_, {}, grpc::Status::OK);
  }

  std::string method_;
  const Deliver& deliver_;
  std::shared_ptr<Turn> turn_ = std::make_shared<Turn>();
  grpc::ByteBuffer request_;
  grpc::ByteBuffer reply_;
};

}  // namespace

class RpcServer::Service final : public grpc::CallbackGenericService {
 public:
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    return new Reactor(context->method(), deliver);
  }

  Deliver deliver;
  std::unique_ptr<grpc::Server> server;
};

RpcServer::RpcServer(EventLoop& loop, std::function<void(const RpcCall&)> handler)
    : service_(std::make_unique<Service>()) {
  service_->deliver = [&loop, handler = std::move(handler)](RpcCall call) {
    loop.post([&handler, call = std::move(call)] { handler(call); });
  };
  grpc::ServerBuilder builder;
  builder.RegisterCallbackGenericService(service_.get());
  service_->server = builder.BuildAndStart();
  if (!service_->server) throw Error("cannot start gRPC");
}

void RpcServer::serve(Descriptor connection) {
  grpc::AddInsecureChannelFromFd(service_->server.get(), connection.release());
}

RpcServer::~RpcServer() {
  service_->server->Shutdown(std::chrono::system_clock::now());
}

}  // namespace postern::kubernetes
