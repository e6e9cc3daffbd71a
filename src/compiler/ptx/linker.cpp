#include "compiler/ptx/linker.h"

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "compiler/ptx/legacy.h"
#include "support/error.h"
#include "support/hash.h"

namespace rewarp::ptx {

/// Generated from devicelib/ by the build.
std::string_view deviceLibraryPtx();
std::string_view textureLibraryPtx();
std::string_view tensorLibraryPtx();
std::string_view childrenLibraryPtx();

namespace {

const Linker& deviceLibrary() {
  // Never destroyed, because other threads may still be lowering kernels while the process exits.
  static const Linker* const library = new Linker({{"<device library>", std::string(deviceLibraryPtx())},
                                                   {"<texture library>", std::string(textureLibraryPtx())},
                                                   {"<tensor library>", std::string(tensorLibraryPtx())},
                                                   {"<device runtime>", std::string(childrenLibraryPtx())}});
  return *library;
}

/// Every -rdc program is linked with NVIDIA's device runtime, which only NVIDIA's driver can serve.
bool definesDeviceRuntime(const Module& module) {
  return std::ranges::any_of(module.functions, [](const FunctionHeader& function) {
    return function.body && function.name.starts_with("cudaLaunchDeviceV2");
  });
}

/// The device library's name for a function of the device runtime, in any of its versions.
std::string ownNameOf(std::string_view name) {
  constexpr std::string_view kVersioned = "__cudaCDP2", kPerThread = "_ptsz";
  if (name.ends_with(kPerThread)) name.remove_suffix(kPerThread.size());
  return name.starts_with(kVersioned) ? format("__rewarp_cuda{}", name.substr(kVersioned.size()))
                                      : format("__rewarp_{}", name);
}

/// Whether a later definition takes the place of an earlier one. Among .common variables the largest wins.
bool overrides(const Symbol& later, const Symbol& earlier) {
  if (earlier.linkage() != Linkage::Weak) return false;
  if (later.linkage() != Linkage::Weak) return true;
  return later.variable && earlier.variable && later.variable->bytes() > earlier.variable->bytes();
}

/// Calls `visit` with each word of a body that is not part of a call.
template <class Visit>
void forEachWordOutsideCalls(const Position& body, Visit visit) {
  Lexer lexer(body);
  bool inCall = false;
  size_t depth = 0;
  do {
    depth += lexer.at('{') - lexer.at('}');
    if (lexer.at(';')) inCall = false;
    const Token token = lexer.take();
    if (token.kind != TokenKind::Word) continue;
    inCall = inCall || token.text == "call";
    if (!inCall) visit(token.text);
  } while (depth > 0 && !lexer.at(TokenKind::End));
}

}  // namespace

uint64_t Symbol::pointer() const {
  // 44 bits of hash. The low bits stay clear, since C++ marks a pointer to a virtual member with the lowest.
  uint64_t bits = 0;
  const std::string hash = hashOf(name);
  std::from_chars(hash.data(), hash.data() + 11, bits, 16);
  return uint64_t{1} << 48 | bits << 4;
}

Linker::Linker(std::vector<Source> sources) : sources_(std::move(sources)) {
  for (Source& source : sources_) {
    modernize(source);
    const Module& module = modules_.emplace_back(indexModule(source));
    namesOf_[&module].reserve(module.functions.size() + module.variables.size());
    for (const ModuleVariable& variable : module.variables) {
      if (variable.isInFunction) {
        inFunctions_[variable.name.data()] =
            &symbols_.emplace_back(Symbol{&module, nullptr, &variable, std::string(variable.name), true});
        continue;
      }
      const bool defined = variable.linkage != Linkage::External;
      declare({.module = &module, .variable = &variable, .defined = defined}, variable.name, variable.offset);
    }
    for (const FunctionHeader& function : module.functions) {
      const bool defined = function.body.has_value();
      declare({.module = &module, .function = &function, .defined = defined}, function.name, function.offset);
    }
    resolveAliases(module);
    if (definesDeviceRuntime(module)) nvidiaRuntime_ = &module;
  }
  nameDefinitions();
}

void Linker::declare(Symbol symbol, std::string_view name, size_t offset) {
  const Position position = symbol.module->at(offset);
  Symbol*& local = namesOf_[symbol.module][name];
  if (local && !symbol.defined) return;
  if (local && local->defined) position.reject(format("'{}' is defined twice", name));
  symbol.name = name;
  local = &symbols_.emplace_back(std::move(symbol));
  if (!local->defined || local->linkage() == Linkage::Private) return;

  Symbol*& winner = exported_[name];
  if (!winner || overrides(*local, *winner)) {
    winner = local;
  } else if (local->linkage() != Linkage::Weak) {
    position.reject(format("'{}' is already defined in {}", name, winner->module->source->name));
  }
}

void Linker::resolveAliases(const Module& module) {
  Names& names = namesOf_[&module];
  for (const Alias& alias : module.aliases) {
    const auto declared = names.find(alias.name), target = names.find(alias.target);
    if (declared == names.end() || target == names.end() || !target->second->function || !target->second->defined) {
      module.at(alias.offset).reject("an alias needs a declaration of its own and a function defined in this module");
    }
    if (declared->second->linkage() != Linkage::Private) exported_.emplace(alias.name, target->second);
    declared->second = target->second;
  }
}

void Linker::nameDefinitions() {
  std::unordered_map<std::string, unsigned> uses;
  for (Symbol& symbol : symbols_) {
    if (!symbol.defined) continue;
    const auto exported = exported_.find(symbol.name);
    if (symbol.linkage() == Linkage::Private) {
      // No PTX name holds a '#', so these cannot clash.
      if (symbol.variable && symbol.variable->isInFunction) symbol.name += "#local";
      const unsigned earlier = uses[symbol.name]++ + (exported != exported_.end());
      if (earlier != 0) symbol.name += format("#{}", earlier);
    } else if (exported->second != &symbol) {
      continue;
    }
    definitions_.push_back(&symbol);
  }
}

const Symbol* Linker::findExported(std::string_view name) const {
  const auto found = exported_.find(name);
  return found == exported_.end() ? nullptr : found->second;
}

const Symbol* Linker::find(const Module& module, std::string_view name) const {
  const auto names = namesOf_.find(&module);
  if (names == namesOf_.end()) return deviceLibrary().find(module, name);
  const auto found = names->second.find(name);
  if (found == names->second.end()) return nullptr;
  const Symbol* local = found->second;
  if (local->defined && local->linkage() == Linkage::Private) return local;
  const Symbol* definition = findExported(name);
  if (definition && definition->function && definition->module == nvidiaRuntime_) definition = nullptr;
  if (!definition && local->function) definition = deviceLibrary().findExported(name);
  if (!definition && local->function) definition = deviceLibrary().findExported(ownNameOf(name));
  return definition ? definition : local;
}

const Symbol* Linker::find(const Symbol& user, std::string_view name) const {
  const auto inner = inFunctions_.find(name.data());
  return inner != inFunctions_.end() ? inner->second : find(*user.module, name);
}

void Linker::findAddressTaken() const {
  std::unordered_set<const Symbol*> seen;
  addressTaken_.clear();
  for (const Symbol* user : definitions_) {
    if (user->module == nvidiaRuntime_) continue;
    const auto note = [&](std::string_view name) {
      const Symbol* symbol = find(*user->module, name);
      if (!symbol || !symbol->function || !symbol->defined) return;
      if (seen.insert(symbol).second) addressTaken_.push_back(symbol);
    };
    if (user->function) {
      forEachWordOutsideCalls(user->module->at(*user->function->body), note);
    } else {
      for (const Reference& reference : user->variable->initializer.references) note(reference.name);
    }
  }
}

const std::vector<const Symbol*>& Linker::addressTaken() const {
  const std::scoped_lock lock(scanMutex_);
  if (!scanned_) findAddressTaken();
  scanned_ = true;
  return addressTaken_;
}

const Symbol& libraryFunction(std::string_view name) {
  const Symbol* symbol = deviceLibrary().findExported(name);
  ensure(symbol != nullptr, "the device library has what the lowering calls");
  return *symbol;
}

}  // namespace rewarp::ptx
