#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>

#include "api/shape.h"
#include "support/error.h"
#include "support/handles.h"

/// The crossing from a library's exported C functions into their bodies. docs/reference/driver.md says how to add
/// either.
namespace rewarp::api {

/// One exported function, as the generator describes it.
struct Entry {
  const char* name;
  const char* parameters = "";   ///< As the vendor's header declares them.
  bool perThreadStream = false;  ///< A _ptsz or _ptds variant.
  bool early = false;            ///< May be called before the library is initialised.
};

struct Call {
  const Entry& entry;
  std::span<const void* const> arguments;  ///< The address of each.
  const Shape* shapes = nullptr;
};

/// Each library defines these two: its own code for a status, and a check that throws unless it is ready for calls.
int codeOf(Status status);
void admit();

/// Runs `body`, and turns whatever it throws into a status and a message. Every call of every library passes here.
Status cross(const Call& call, Status (*body)(const void* closure), const void* closure) noexcept;

template <class Body>
Status cross(const Call& call, const Body& body) noexcept {
  return cross(call, [](const void* closure) { return (*static_cast<const Body*>(closure))(); }, &body);
}

/// The entry that the calling thread is inside.
const Entry& currentEntry();

/// Has `listener` told of every failure from now on, on the thread where it happens.
void listenToFailures(void (*listener)(const Entry& entry, Status status, const char* message));

/// The whole of an export that has no body.
int unsupported(const char* name, const char* reason) noexcept;

/// Throws InvalidValue.
[[noreturn]] void reject(const char* expectation);

inline void require(bool condition, const char* expectation) {
  if (!condition) reject(expectation);
}

/// For a result that the caller may decline by passing null.
template <class T, class Value>
void storeIfWanted(T* out, const Value& value) {
  if (out != nullptr) *out = value;
}

/// The caller's array, checked.
template <class T>
std::span<T> arrayOf(T* first, size_t count) {
  require(first != nullptr || count == 0, "an array, not null");
  return {first, count};
}

/// Between the C types of handles and addresses, which may be pointers or integers, and numbers.
template <class C>
uint64_t numberOf(C value) {
  if constexpr (std::is_pointer_v<C>) {
    return reinterpret_cast<uintptr_t>(value);
  } else {
    return static_cast<uint64_t>(value);
  }
}

/// Converts to whichever C type it is assigned to.
struct Opaque {
  uint64_t number;

  template <class C>
  operator C*() const {
    return reinterpret_cast<C*>(number);
  }
  operator unsigned long long() const { return number; }
};

inline Opaque handleOf(const Object& object) { return {object.handle()}; }
inline Opaque handleOf(const Object* object) { return {object != nullptr ? object->handle() : 0}; }

/// How a body's parameter `T&` is found from the caller's handle. A library specialises it for its special cases.
/// What `resolve` returns is dereferenced, and lives until the body returns.
template <class T>
struct Resolver {
  static std::shared_ptr<T> resolve(uint64_t handle) { return lookUp<T>(handle); }
};

template <class T, class C>
auto resolve(C handle) {
  return Resolver<T>::resolve(numberOf(handle));
}

namespace detail {

/// Something that dereferences to the body's argument. A reference stands for a pointer that may not be null, or for
/// the object behind a handle.
template <class Wanted, class Given>
auto hold(Given& given) {
  using Target = std::remove_reference_t<Wanted>;
  if constexpr (!std::is_reference_v<Wanted> || std::is_same_v<Target, const Given>) {
    return &given;
  } else if constexpr (std::is_convertible_v<Given, Target*>) {
    require(given != nullptr, "a pointer, not null");
    return given;
  } else {
    return resolve<std::remove_const_t<Target>>(given);
  }
}

/// A constructor, because only braces evaluate arguments, and so report their faults, from left to right.
template <class Returned, class... Wanted>
struct Invocation {
  std::conditional_t<std::is_void_v<Returned>, Status, Returned> value{};

  Invocation(Returned (*body)(Wanted...), Wanted... arguments) {
    if constexpr (std::is_void_v<Returned>) {
      body(arguments...);
    } else {
      value = body(arguments...);
    }
  }
};

}  // namespace detail

/// What a generated export does. `Code` is the library's status type and `Result` the export's return type. A body
/// returns nothing, a Status or a Result. A failure gives its code, or zero where the Result is not a Code.
template <class Code, class Result, class Returned, class... Wanted, class... Given>
Result enter(const Entry& entry, Returned (*body)(Wanted...), Given... given) noexcept {
  static_assert(sizeof...(Wanted) == sizeof...(Given), "a body has one parameter for each of its export's");
  using Invocation = detail::Invocation<Returned, Wanted...>;
  constexpr bool givesStatus = std::is_same_v<decltype(Invocation::value), Status>;
  const void* const arguments[] = {&given..., nullptr};
  decltype(Invocation::value) value{};
  const Status status = cross({entry, {arguments, sizeof...(Given)}, kShapes<Given...>}, [&] {
    value = Invocation{body, *detail::hold<Wanted>(given)...}.value;
    if constexpr (givesStatus) return value;
    return Status::Ok;
  });
  if constexpr (std::is_same_v<Result, Code>) {
    if constexpr (!givesStatus) {
      if (status == Status::Ok) return value;
    }
    return static_cast<Code>(codeOf(status));
  } else if constexpr (!std::is_void_v<Result>) {
    return value;
  }
}

}  // namespace rewarp::api

#define REWARP_EXPORT extern "C" __attribute__((visibility("default")))
