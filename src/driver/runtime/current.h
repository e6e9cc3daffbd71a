#pragma once

#include <memory>

#include "driver/runtime/context.h"
#include "driver/runtime/green.h"

// What belongs to the calling thread: its stack of contexts and its own default streams.
namespace rewarp::runtime {

/// A green context on the stack stands for its primary context, except in `currentGreenContext`.
///
/// The top of the stack, whatever its state, or null. Valid until the thread next asks or changes the stack.
Context* currentContextOrNull();

/// Throws InvalidContext if there is none, and whatever Context::check throws.
Context& currentContext();

/// For calls that need no context: the current one's device, or else the first.
Device& ambientDevice();

/// Null unless the top of the stack is one, in whatever state.
GreenContext* currentGreenContext();
/// The handle by which the application knows the top of the stack, or zero.
Handle currentHandle();

void pushContext(Context& context, std::shared_ptr<GreenContext> green = nullptr);
/// Does nothing if the stack is empty.
void popContext();

std::shared_ptr<Stream> perThreadStream(Context& context);

/// Marks the thread as running a callback of the application's, where waiting for a device would deadlock.
class CallbackScope {
 public:
  CallbackScope();
  ~CallbackScope();
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;

  /// Throws NotPermitted inside one.
  static void refuseInside();
};

}  // namespace rewarp::runtime
