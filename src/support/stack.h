#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace rewarp {

/// Runs `work` on a thread with a very large stack, waits for it, and throws what it threw. This is for the compiler,
/// whose recursion follows its input: the caller's stack may be small, and its rounding mode may be any.
/// `work` must not load libraries or look addresses up in them, since the caller may hold the loader's lock.
void runOnOwnStack(const std::function<void()>& work);

/// The same, for work that has a result.
template <class Work>
std::invoke_result_t<Work> onOwnStack(const Work& work) {
  std::optional<std::invoke_result_t<Work>> result;
  runOnOwnStack([&] { result.emplace(work()); });
  return std::move(*result);
}

}  // namespace rewarp
