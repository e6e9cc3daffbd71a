#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "support/error.h"

namespace rewarp {

/// What an application holds in place of an object: a number that is never reused and never dereferenced.
using Handle = uint64_t;

/// Anything that an application can name by handle. Create it with `publish` or std::make_shared.
class Object : public std::enable_shared_from_this<Object> {
 public:
  Object();
  virtual ~Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  Handle handle() const { return handle_; }

 protected:
  /// For an object that takes over the handle of another.
  explicit Object(Handle handle) : handle_(handle) {}

 private:
  const Handle handle_;
};

/// Makes the object's handle valid, and keeps the object alive until it is withdrawn. All three are safe on any thread.
void publish(std::shared_ptr<Object> object);
void withdraw(Handle handle);
std::shared_ptr<Object> findObject(Handle handle);

template <class T, class... Args>
std::shared_ptr<T> publish(Args&&... args) {
  auto object = std::make_shared<T>(std::forward<Args>(args)...);
  publish(std::shared_ptr<Object>(object));
  return object;
}

/// Null if the handle is stale, or names something else.
template <class T>
std::shared_ptr<T> findAs(Handle handle) {
  return std::dynamic_pointer_cast<T>(findObject(handle));
}

/// T::kNoun names the type in the message.
template <class T>
std::shared_ptr<T> lookUp(Handle handle, Status otherwise = Status::InvalidHandle) {
  auto object = findAs<T>(handle);
  if (!object) fail(otherwise, "{:#x} is not a valid {}", handle, T::kNoun);
  return object;
}

template <class T>
std::shared_ptr<T> share(T& object) {
  return std::static_pointer_cast<T>(object.shared_from_this());
}

}  // namespace rewarp
