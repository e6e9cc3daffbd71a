#include "driver/runtime/current.h"

#include "driver/runtime/stream.h"
#include "support/lifetime.h"

namespace rewarp::runtime {
namespace {

struct Current {
  std::shared_ptr<Context> context;
  std::shared_ptr<GreenContext> green;
};

struct ThreadState {
  std::vector<Current> contexts;
  std::vector<std::shared_ptr<Stream>> streams;
};

thread_local ThreadState* threadState = nullptr;
thread_local bool insideCallback = false;

void endThread(void* value) {
  const std::unique_ptr<ThreadState> state(static_cast<ThreadState*>(value));
  threadState = nullptr;
  for (const auto& stream : state->streams) stream->retire();
}

ThreadState& ownState() {
  if (threadState == nullptr) {
    static const ThreadCleanup cleanup(endThread);
    threadState = new ThreadState;
    cleanup.arm(threadState);
  }
  return *threadState;
}

}  // namespace

Context* currentContextOrNull() {
  ThreadState* state = threadState;
  if (state == nullptr || state->contexts.empty()) return nullptr;
  std::shared_ptr<Context>& top = state->contexts.back().context;
  if (top->ended() && top->kind() == Context::Kind::Primary) top = top->device().primary();
  return top.get();
}

Context& currentContext() {
  Context* context = currentContextOrNull();
  if (context == nullptr) fail(Status::InvalidContext, "the thread has no current context");
  context->check();
  if (const auto& green = threadState->contexts.back().green) green->check();
  return *context;
}

Device& ambientDevice() {
  const Context* context = currentContextOrNull();
  return context != nullptr ? context->device() : deviceAt(0);
}

GreenContext* currentGreenContext() {
  const ThreadState* state = threadState;
  return state == nullptr || state->contexts.empty() ? nullptr : state->contexts.back().green.get();
}

Handle currentHandle() {
  if (const GreenContext* green = currentGreenContext()) return green->handle();
  const Context* context = currentContextOrNull();
  return context != nullptr ? context->handle() : 0;
}

void pushContext(Context& context, std::shared_ptr<GreenContext> green) {
  ownState().contexts.push_back({share(context), std::move(green)});
}

void popContext() {
  auto& contexts = ownState().contexts;
  if (!contexts.empty()) contexts.pop_back();
}

std::shared_ptr<Stream> perThreadStream(Context& context) {
  auto& streams = ownState().streams;
  for (const auto& stream : streams) {
    if (&stream->context() == &context) return stream;
  }
  std::erase_if(streams, [](const auto& stream) { return stream->context().ended(); });
  context.reapStreams();
  context.addStream(streams.emplace_back(std::make_shared<Stream>(share(context), Stream::Kind::Blocking)));
  return streams.back();
}

CallbackScope::CallbackScope() { insideCallback = true; }

CallbackScope::~CallbackScope() { insideCallback = false; }

void CallbackScope::refuseInside() {
  if (insideCallback) fail(Status::NotPermitted, "a host callback may not give work to a device or wait for it");
}

}  // namespace rewarp::runtime
