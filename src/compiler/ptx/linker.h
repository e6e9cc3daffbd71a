#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/ptx/module.h"

namespace rewarp::ptx {

/// A function or a variable of module scope.
struct Symbol {
  const Module* module = nullptr;
  const FunctionHeader* function = nullptr;
  const ModuleVariable* variable = nullptr;
  std::string name;  ///< Unique in the program.
  bool defined = false;

  Linkage linkage() const { return function ? function->linkage : variable->linkage; }
  /// The value of a pointer to this function. It depends on the name alone, so kernels compiled apart agree on it.
  uint64_t pointer() const;
};

/// Modules with their names resolved. The device library supplies the functions that none of them defines.
class Linker {
 public:
  explicit Linker(std::vector<Source> sources);

  /// What `name` means within `module`, or null. A symbol that is declared but defined nowhere is not `defined`.
  const Symbol* find(const Module& module, std::string_view name) const;
  /// The same for a name that `user` holds, which may be that of a variable inside a function.
  const Symbol* find(const Symbol& user, std::string_view name) const;
  /// Null unless a module defines it for the others.
  const Symbol* findExported(std::string_view name) const;
  /// The definitions that won, in the order of the text.
  const std::vector<const Symbol*>& definitions() const { return definitions_; }
  /// As opposed to the device library.
  bool owns(const Module& module) const { return namesOf_.contains(&module); }
  bool isNvidiaRuntime(const Module& module) const { return &module == nvidiaRuntime_; }
  /// The functions and kernels that a pointer may name. The first call reads every body.
  const std::vector<const Symbol*>& addressTaken() const;

 private:
  using Names = std::unordered_map<std::string_view, Symbol*>;

  void declare(Symbol symbol, std::string_view name, size_t offset);
  void resolveAliases(const Module& module);
  void nameDefinitions();
  void findAddressTaken() const;

  std::vector<Source> sources_;
  std::deque<Module> modules_;
  std::deque<Symbol> symbols_;
  std::unordered_map<const Module*, Names> namesOf_;
  Names exported_;
  const Module* nvidiaRuntime_ = nullptr;
  std::unordered_map<const char*, const Symbol*> inFunctions_;  ///< By where their names point.
  std::vector<const Symbol*> definitions_;
  mutable std::mutex scanMutex_;
  mutable bool scanned_ = false;
  mutable std::vector<const Symbol*> addressTaken_;
};

/// One that the lowering itself calls.
const Symbol& libraryFunction(std::string_view name);

}  // namespace rewarp::ptx
