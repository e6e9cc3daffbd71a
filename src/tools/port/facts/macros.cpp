#include "tools/port/facts/macros.h"

#include <algorithm>

#include "tools/port/names/names.h"

namespace rewarp::port {
namespace {

/// These bound the work on libraries that compute with the preprocessor.
constexpr int kDeepest = 6, kExpansionsForEachUse = 64;

}  // namespace

void Macros::define(const Source& source) {
  for (const Directive& directive : source.directives) {
    if (directive.name != "define" || directive.tokens.size() == 0) continue;
    const std::string_view name = source[directive.tokens.begin];
    const Definition definition{&source, &directive};
    definitions_[name].push_back(definition);
    const auto [first, isNew] = byText_.emplace(source.spelling(directive.tokens), definition);
    if (isNew) {
      distinct_[name].push_back(definition);
    } else {
      repeats_.emplace_back(definition, first->second);
    }
  }
}

bool Macros::isDefinedAs(std::string_view name, std::string_view body) const {
  const auto found = definitions_.find(name);
  return found != definitions_.end() &&
         std::any_of(found->second.begin(), found->second.end(),
                     [&](const Definition& one) { return one.source->spelling(one.directive->body) == body; });
}

const std::set<std::string>* Macros::pastedAt(Site first) const {
  const auto found = pasted_.find(first);
  return found == pasted_.end() ? nullptr : &found->second;
}

void Macros::findMacrosThatSpell() {
  for (int round = 0; round < kDeepest; ++round) {
    for (const auto& [name, definitions] : definitions_) {
      for (const auto& [source, macro] : definitions) {
        for (Index i = macro->body.begin; i < macro->body.end; ++i) {
          if ((*source)[i].starts_with('#') || spelling_.contains((*source)[i])) spelling_.insert(name);
        }
      }
    }
  }
}

void Macros::followUses(const std::vector<const Source*>& sources) {
  findMacrosThatSpell();
  for (const Source* source : sources) {
    for (Index i = 1; i < source->tokens.size() && !spelling_.empty(); ++i) {
      if (!source->isIdentifier(i) || !spelling_.contains((*source)[i])) continue;
      const Directive* macro = source->macroAt(i);
      if (macro != nullptr && (!macro->parameters.empty() || i < macro->body.begin)) continue;
      // As in #ifndef and #undef.
      if (macro == nullptr && source->tokens[i].directive != kNone && (*source)[i + 1] != "(") continue;
      std::vector<Argument> arguments;
      for (const Range range : source->arguments(i + 1, false)) {
        arguments.push_back(range.size() == 1 ? Argument{(*source)[range.begin], {source, range.begin}}
                                              : Argument{.start = (*source)[range.begin]});
      }
      budget_ = kExpansionsForEachUse;
      expand((*source)[i], arguments, 0);
    }
  }
  for (const auto& [repeat, first] : repeats_) copyFindings(first, repeat);
  for (const Site& site : stringified_) {
    if (!used_.contains(site)) spelledOut_.insert(site);
  }
}

void Macros::copyFindings(const Definition& from, const Definition& to) {
  for (Index i = 0; i < from.directive->body.size(); ++i) {
    const Site known{from.source, from.directive->body.begin + i}, same{to.source, to.directive->body.begin + i};
    if (const std::set<std::string>* names = pastedAt(known)) pasted_[same] = *names;
    for (std::set<Site>* sites : {&spelledOut_, &used_, &stringified_}) {
      if (sites->contains(known)) sites->insert(same);
    }
  }
}

void Macros::expand(std::string_view name, const std::vector<Argument>& arguments, int depth) {
  if (depth > kDeepest || --budget_ < 0) return;
  for (const Definition& definition : distinct_.at(name)) walk(definition, arguments, depth);
}

/// An argument that a macro passes on has been expanded by then.
Macros::Argument Macros::expanded(Argument argument) const {
  const auto found = definitions_.find(argument.text);
  if (found == definitions_.end() || found->second[0].directive->body.size() != 1) return argument;
  const auto [source, macro] = found->second[0];
  return macro->parameters.empty() ? Argument{(*source)[macro->body.begin], {source, macro->body.begin}} : argument;
}

void Macros::walk(const Definition& definition, const std::vector<Argument>& arguments, int depth) {
  const Source& source = *definition.source;
  const std::vector<std::string_view>& parameters = definition.directive->parameters;
  const auto substitute = [&](Index i) {
    const size_t place = std::find(parameters.begin(), parameters.end(), source[i]) - parameters.begin();
    if (place == parameters.size()) return Argument{source[i], {&source, i}};
    return place < arguments.size() ? arguments[place] : Argument{};
  };
  const auto mark = [](std::set<Site>& sites, const Argument& argument) {
    if (findName(argument.text) != nullptr) sites.insert(argument.origin);
  };
  for (Index i = definition.directive->body.begin; i < definition.directive->body.end; ++i) {
    if (source[i + 1] == "##") {
      const Index first = i;
      std::string name;
      for (; i == first || source[i - 1] == "##"; i += 2) {
        name += i == first || substitute(i).start.empty() ? substitute(i).text : substitute(i).start;
        if (substitute(i).origin != Site{&source, i}) mark(spelledOut_, substitute(i));
      }
      i -= 2;
      pasted_[{&source, first}].insert(name);
    } else if (source[i - 1] == "#") {
      mark(depth == 0 ? stringified_ : used_, substitute(i));
    } else if (spelling_.contains(source[i]) && source[i + 1] == "(" && source.tokens[i + 1].partner != kNone) {
      std::vector<Argument> passed;
      for (const Range range : source.arguments(i + 1, false)) {
        passed.push_back(range.size() == 1 ? expanded(substitute(range.begin))
                                           : Argument{.start = substitute(range.begin).text});
        for (Index j = range.begin; j < range.end && range.size() > 1; ++j) mark(used_, substitute(j));
      }
      expand(source[i], passed, depth + 1);
      // Only an argument of several tokens can hold more pastes.
      if (source.tokens[i + 1].partner == i + 1 + 2 * passed.size()) i = source.tokens[i + 1].partner;
    } else {
      mark(used_, substitute(i));
    }
  }
}

}  // namespace rewarp::port
