// CUDA's vector types have no operators, so programs define their own. HIP's have some that are ambiguous with those.
// Making the program's a template lets HIP's win, which is right only if both work element by element.
#include <map>

#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

struct Operand {
  std::string_view type, name;
};

Operand operandOf(const Source& source, Range parameter) {
  const Index type = source[parameter.begin] == "const" ? parameter.begin + 1 : parameter.begin;
  return {source[type], source[parameter.end - 1]};
}

bool worksOnEachElement(const Source& source, const Scope& function, Operand first, Operand second) {
  const std::string_view symbol = source[function.nameToken + 1];
  std::string body;
  for (Index i = function.head.end + 1; i + 1 < source.skip(function.head.end); ++i) body += source[i];
  std::vector<std::string> steps;
  for (int i = 0; i < elementsOf(first.type); ++i) {
    steps.push_back(format("{0}.{1}{2}{3}.{1}", first.name, "xyzw"[i], symbol, second.name));
  }
  if (symbol.ends_with('='))
    return body == join(steps, ";") + ";" || body == format("{};return{};", join(steps, ";"), first.name);
  const std::string list = join(steps, ",");
  return body == format("returnmake_{}({});", first.type, list) || body == format("return{{{}}};", list) ||
         body == format("return{}{{{}}};", first.type, list);
}

/// CUresult and cudaError_t both become hipError_t, so functions that are overloaded on the two would collide.
void portStatusOverloads(Job& job) {
  const Source& source = job.source;
  const auto takes = [&](const Scope& function, std::string_view types) {
    return function.kind == Scope::Function && source[function.nameToken + 1] == "(" &&
           isAmong(source[function.nameToken + 2], types);
  };
  std::set<std::string_view> forRuntime;
  for (const Scope& function : source.scopes) {
    if (takes(function, "cudaError_t cudaError")) forRuntime.insert(function.name);
  }
  for (const Scope& function : source.scopes) {
    if (!takes(function, "CUresult") || !forRuntime.contains(function.name) ||
        source.mentions(function.head, "template"))
      continue;
    job.draft.insertBefore(source.tokens[function.head.begin].offset, "template <class = void> ");
    job.hint(function.nameToken, "overload",
             format("HIP has one type of status, so {} for the runtime's now serves the driver's too", function.name));
  }
}

/// nvcc lets the specialization of a template for both sides be for one side only. To clang that is another function.
void portSpecializations(Job& job) {
  const Source& source = job.source;
  std::map<std::string_view, bool> isForBoth;  ///< Whether every template of the name is.
  for (Index i = 1; i < source.codeEnd; ++i) {
    const Index close = source[i] == "template" ? source.closingAngle(i + 1) : kNone;
    if (close == kNone) continue;
    Index open = close;
    while (open < source.codeEnd && !isAmong(source[open], "( ; {")) ++open;
    if (source[open] != "(") continue;
    Index name = close + 1;
    while (name + 1 < open && !(source[name + 1] == "<" && source.closingAngle(name + 1) + 1 == open)) ++name;
    const unsigned place = job.facts.placeOf(source, {.head = {close + 1, open}});
    if (close > i + 2) {
      isForBoth.emplace(source[name], true).first->second &= place == (kHost | kDevice);
    } else if (isForBoth[source[name]] && place == kDevice) {
      job.draft.insertAfter(source.tokens[close].end(), " __host__");
      job.changed(name, "overload", "this specialization is now for both sides, as its template is");
    }
  }
}

}  // namespace

void portOverloads(Job& job) {
  portStatusOverloads(job);
  portSpecializations(job);
  const Source& source = job.source;
  for (const Scope& function : source.scopes) {
    const Index name = function.nameToken;
    if (function.name != "operator" || source.tokens[name].forAmd || source.mentions(function.head, "template"))
      continue;
    const std::vector<Range> parameters = source.arguments(name + 2);
    if (parameters.size() != 2 || !isAmong(source[name + 1], "* / += -= *= /=")) continue;
    const Operand first = operandOf(source, parameters[0]), second = operandOf(source, parameters[1]);
    // The vectors that the support header replaces have no operators.
    if (elementsOf(first.type) == 0 || first.type != second.type || findName(first.type) != nullptr) continue;
    if (worksOnEachElement(source, function, first, second)) {
      job.draft.insertBefore(source.tokens[function.head.begin].offset, "template <class = void> ");
      job.changed(name, "operator", format("operator{} now gives way to HIP's, which does the same", source[name + 1]));
    } else {
      job.left(name, "operator",
               format("HIP's {} has its own operator{}, which works element by element; make this a named function",
                      first.type, source[name + 1]));
    }
  }
}

}  // namespace rewarp::port
