#pragma once

#include <string>
#include <vector>

#include "compiler/ir/ir.h"
#include "tools/port/sections.h"

namespace rewarp::port {

/// C++ for one value of the IR. Its type is an unsigned integer of that width, or a float.
struct Expression {
  std::string text;
  ir::Type type = ir::Type::B32;
  bool isFloat = false;
  bool compound = false;  ///< It needs brackets to be an operand.

  std::string typeName() const;
  std::string operand() const { return compound ? "(" + text + ")" : text; }
  Expression asBits() const;
  Expression asFloat() const;
  Expression like(bool wantFloat) const { return wantFloat ? asFloat() : asBits(); }
  Expression asSigned() const;
};

Expression constantOf(ir::Type type, uint64_t bits, bool asFloat);
Expression castTo(ir::Type type, const std::string& text, bool isFloat = false);
Expression variableOf(std::string name, ir::Type type, bool isFloat = false);

/// Spells single instructions, and records which sections of the support header they use. What has no spelling throws
/// NotSupported.
class Speller {
 public:
  /// `sharedBase` is added to shared addresses. Local ones are offsets into the array `frame`.
  explicit Speller(std::string sharedBase) : sharedBase_(std::move(sharedBase)) {}

  /// An instruction with at most one result, of `type`. Loads and stores are of one value, `offset` bytes on.
  Expression spell(const ir::Inst& inst, const std::vector<Expression>& args, ir::Type type, uint32_t offset = 0);
  /// The name `function`, which `section` declares.
  std::string use(std::string_view section, std::string function);

  Sections sections = 0;

 private:
  Expression spellInteger(const ir::Inst& inst, const std::vector<Expression>& args, ir::Type type);
  Expression spellFloat(const ir::Inst& inst, const std::vector<Expression>& args, ir::Type type);
  Expression spellConversion(const ir::Inst& inst, const Expression& from, ir::Type type);
  Expression spellMemory(const ir::Inst& inst, const std::vector<Expression>& args, ir::Type type, uint32_t offset);
  Expression spellAtomic(const ir::Inst& inst, const std::string& address, const Expression& operand);
  Expression spellCollective(const ir::Inst& inst, const std::vector<Expression>& args, ir::Type type);
  std::string pointer(ir::Space space, const Expression& address, uint32_t offset);

  std::string sharedBase_;
};

}  // namespace rewarp::port
