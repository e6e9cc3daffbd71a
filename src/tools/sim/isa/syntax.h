#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "tools/sim/isa/instruction.h"
#include "tools/sim/isa/operand.h"

namespace rewarp::sim {

/// One line of LLVM's disassembly. A decoder takes its operands in order and its modifiers by name; `finish` rejects
/// whatever is left, so nothing is ignored by accident.
class Syntax {
 public:
  Syntax(const Gpu& gpu, unsigned lanes, std::string_view text, std::span<const uint32_t> words,
         Instruction& instruction);

  const Gpu& gpu() const { return gpu_; }
  unsigned lanes() const { return lanes_; }
  /// Without a suffix that only names the encoding.
  std::string_view mnemonic() const { return mnemonic_; }
  uint32_t word(size_t index) const { return words_[index]; }

  /// The second operation of a dual instruction.
  std::optional<Syntax> partner() const;

  /// All operands, taken or not. One that is no register is off.
  std::vector<Operand> registers() const;

  size_t operandsLeft() const { return operands_.size() - next_; }
  /// The next operand, with a constant encoded as `type`. The caller must pass it to `use` or `loadInto`.
  Operand peel(Type type);
  /// The next operand, which may carry no modifier and is used as it stands.
  Operand take(Type type = Type::B32);
  /// Notes that the registers are read or written at once.
  const Operand& use(const Operand& operand);
  /// Notes that a load fills the registers.
  const Operand& loadInto(const Operand& operand);

  std::optional<std::string_view> modifier(std::string_view name);
  bool flag(std::string_view name) { return modifier(name).has_value(); }
  int64_t number(std::string_view name, int64_t otherwise = 0);
  /// A list such as op_sel:[0,1,1].
  std::vector<int> list(std::string_view name);
  /// For instructions that are read from their encoding.
  void skipRest();

  void finish() const;
  [[noreturn]] void reject(std::string_view what) const;

 private:
  const Gpu& gpu_;
  unsigned lanes_;
  std::span<const uint32_t> words_;
  Instruction& instruction_;
  std::string_view mnemonic_;
  std::string_view partner_;
  std::vector<std::string_view> operands_;
  std::vector<std::string_view> modifiers_;
  size_t next_ = 0;
};

/// Decimal or hexadecimal, with an optional minus.
std::optional<int64_t> parseInteger(std::string_view text);

bool removePrefix(std::string_view& text, std::string_view prefix);
bool removeSuffix(std::string_view& text, std::string_view suffix);
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

/// The words of `text`, between spaces.
std::vector<std::string_view> wordsOf(std::string_view text);
bool isOneOf(std::string_view name, std::string_view names);

/// Looks up rows whose `names` lists, between spaces, what the generations call one thing.
template <class Row>
class NameTable {
 public:
  NameTable(std::initializer_list<std::span<const Row>> parts) {
    for (const std::span<const Row> rows : parts) {
      for (const Row& row : rows) {
        for (const std::string_view name : wordsOf(row.names)) rows_[name] = &row;
      }
    }
  }

  const Row* find(std::string_view name) const {
    const auto found = rows_.find(name);
    return found == rows_.end() ? nullptr : found->second;
  }

 private:
  std::unordered_map<std::string_view, const Row*> rows_;
};

}  // namespace rewarp::sim
