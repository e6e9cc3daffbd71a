// C++ leaves the order of a call's arguments open. GCC, which nvcc uses, begins with the last, and clang with the
// first. So `f(rand(), rand())` would give a port other data than its original.
#include <algorithm>

#include "tools/port/rules/rules.h"

namespace rewarp::port {

void portOrderOfDraws(Job& job) {
  const Source& source = job.source;
  if (!job.isCudaFile() || !contains(source.text, "rand")) return;
  // Backwards, so that inner calls come first.
  for (Index open = source.codeEnd; open-- > 1;) {
    if (!source.isIdentifier(open - 1) || source.functionAt(open) == nullptr || !source.opensParentheses(open))
      continue;
    std::vector<Range> draws = source.arguments(open);
    std::erase_if(draws, [&](Range argument) { return !source.mentions(argument, "rand drand48 lrand48"); });
    if (draws.size() < 2 || isAmong(source[open - 1], "if for while switch return")) continue;
    const Range call{open - 1, source.skip(open)};
    const bool isPlainCall = isAmong(source[open - 2], "= return ( , ; { }") && !source.hasDirectiveWithin(call) &&
                             !job.facts.macros.definitions().contains(source[open - 1]);
    if (!isPlainCall) {
      job.left(call.begin, "order",
               "clang draws these random numbers in another order than GCC; draw them before, last one first");
      continue;
    }
    std::string before;
    for (size_t i = draws.size(); i-- > 0;) {
      before += format("const auto rewarpDraw{} = {}; ", i, job.render(draws[i]));
      job.replace(draws[i], format("rewarpDraw{}", i));
    }
    job.replace(call, format("[&] {{ {}return {}; }}()", before, job.render(call)));
    job.changed(call.begin, "order", "these random numbers are still drawn from the last to the first");
  }
}

}  // namespace rewarp::port
