#include "tools/port/ptx/printer.h"

#include <algorithm>
#include <set>
#include <utility>

#include "support/error.h"
#include "tools/port/text.h"

namespace rewarp::port {
namespace {

using ir::BlockId;
using ir::Inst;
using ir::Op;
using ir::Value;

constexpr size_t kLongestExpression = 90;
constexpr int kDeepestNesting = 6;

class Printer {
 public:
  Printer(const ir::Kernel& kernel, Speller& speller, const Surroundings& surroundings)
      : kernel_(kernel),
        body_(kernel.body),
        speller_(speller),
        surroundings_(surroundings),
        values_(body_.values.size()),
        uses_(body_.values.size()),
        predecessors_(body_.blocks.size()) {}

  Statements run() {
    countUses();
    std::vector<std::vector<std::string>> parts;
    // A block is printed only after one that jumps to it, and so after all that dominate it.
    for (size_t next = 0; next < pending_.size(); ++next) {
      lines_.clear();
      printBlock(pending_[next], 0);
      parts.push_back(std::move(lines_));
    }
    return assemble(parts);
  }

 private:
  void countUses() {
    for (const ir::Block& block : body_.blocks) {
      for (const BlockId successor : block.successors()) ++predecessors_[successor];
      std::set<Value> local;
      for (const Inst& inst : block.insts) {
        // A use in another block, which may be in a loop, counts double so that the value gets a name.
        for (const Value value : inst.args) uses_[value] += local.contains(value) && inst.op != Op::Phi ? 1 : 2;
        local.insert(inst.results.begin(), inst.results.end());
      }
    }
  }

  /// Every jump is the last thing on its path, so one to the next part can be left out.
  Statements assemble(std::vector<std::vector<std::string>>& parts) {
    Statements result{declarations_};
    std::set<std::string> taken;
    for (size_t i = 0; i < parts.size(); ++i) {
      const std::string fallThrough = i + 1 < parts.size() ? format("goto ptxLabel{};", pending_[i + 1]) : "return;";
      std::erase_if(parts[i], [&](const std::string& line) { return line.ends_with(fallThrough); });
      for (const std::string& line : parts[i]) {
        if (contains(line, "goto ") || line.ends_with("return;")) taken.insert(line.substr(line.rfind(' ') + 1));
      }
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      if (taken.contains(format("ptxLabel{};", pending_[i])))
        result.lines.push_back(format("ptxLabel{}:;", pending_[i]));
      for (const std::string& line : parts[i]) {
        if (line.ends_with("}") && result.lines.back().ends_with("} else {")) result.lines.pop_back();
        result.lines.push_back(line);
      }
    }
    result.jumps = !taken.empty();
    return result;
  }

  void line(int depth, const std::string& text) {
    lines_.push_back(std::string(2 * static_cast<size_t>(depth), ' ') + text);
  }

  Expression valueOf(Value value, bool preferFloat = false) const {
    if (body_.isConstant(value)) return constantOf(body_.typeOf(value), body_.bitsOfConstant(value), preferFloat);
    ensure(!values_[value].text.empty(), "a value is defined before its use");
    return values_[value];
  }

  /// With several blocks, variables are declared first, because a jump may not pass an initialization.
  Expression name(const Expression& value, int depth) {
    const Expression variable = variableOf(format("ptx{}", names_++), value.type, value.isFloat);
    const bool straight = body_.blocks.size() == 1;
    if (!straight) declarations_.push_back(format("{} {};", variable.typeName(), variable.text));
    if (value.text.empty()) return variable;
    line(depth,
         format("{}{} = {};", straight ? format("const {} ", variable.typeName()) : "", variable.text, value.text));
    return variable;
  }

  void define(Value result, const Expression& value, bool pure, int depth) {
    if (uses_[result] == 0) return line(depth, format("(void){};", value.operand()));
    values_[result] = pure && uses_[result] == 1 && value.text.size() < kLongestExpression ? value : name(value, depth);
  }

  void printLoad(const Inst& inst, int depth) {
    for (size_t i = 0; i < inst.results.size(); ++i) {
      const Value result = inst.results[i];
      const ir::Type type = body_.typeOf(result);
      const auto offset = static_cast<uint32_t>(i * ir::bytesOf(type));
      if (inst.space == ir::Space::Param && body_.isConstant(inst.args[0])) {
        values_[result] = surroundings_.argument(body_.bitsOfConstant(inst.args[0]) + offset, type);
      } else {
        define(result, speller_.spell(inst, {valueOf(inst.args[0])}, type, offset), false, depth);
      }
    }
  }

  void printStore(const Inst& inst, int depth) {
    for (size_t i = 1; i < inst.args.size(); ++i) {
      const Expression value = valueOf(inst.args[i]);
      if (surroundings_.result && body_.isConstant(inst.args[0]) &&
          surroundings_.result(body_.bitsOfConstant(inst.args[0]), value)) {
        const bool isNamed = value.text.starts_with("ptx") && !value.compound;
        results_.push_back(
            *surroundings_.result(body_.bitsOfConstant(inst.args[0]),
                                  surroundings_.resultsTogether && !isNamed ? name(value, depth) : value));
        continue;
      }
      const auto offset = static_cast<uint32_t>((i - 1) * ir::bytesOf(value.type));
      line(depth, speller_.spell(inst, {valueOf(inst.args[0]), value}, value.type, offset).text + ";");
    }
  }

  void printInstruction(const Inst& inst, int depth) {
    if (inst.op == Op::Load) return printLoad(inst, depth);
    if (inst.op == Op::Store) return printStore(inst, depth);
    if (inst.op == Op::VariableAddress) {
      return define(inst.results[0], {"(unsigned long long)" + kernel_.variables[inst.imm], ir::Type::B64}, true,
                    depth);
    }
    const bool takesFloats = ir::has(inst.op, ir::kFloat) && inst.op != Op::SToFloat && inst.op != Op::UToFloat;
    std::vector<Expression> args;
    for (const Value value : inst.args) args.push_back(valueOf(value, takesFloats));
    const Expression spelled =
        speller_.spell(inst, args, inst.results.empty() ? ir::Type::B32 : body_.typeOf(inst.results[0]));
    if (inst.results.empty()) return line(depth, spelled.text + ";");
    if (inst.results.size() == 1)
      return define(inst.results[0], spelled, ir::has(inst.op, ir::kPure | ir::kInvariant), depth);
    const std::string vector = format("ptx{}", names_++);
    declarations_.push_back(format("uint4 {};", vector));
    line(depth, format("{} = {};", vector, spelled.text));
    for (size_t i = 0; i < inst.results.size(); ++i) values_[inst.results[i]] = {format("{}.{}", vector, "xyzw"[i])};
  }

  /// All phis of a block take their values at once.
  void assignPhis(BlockId from, BlockId to, int depth) {
    const std::vector<Inst>& insts = body_.blocks[to].insts;
    std::vector<std::string> assignments;
    for (size_t i = 0; insts[i].op == Op::Phi; ++i) {
      const Inst& phi = insts[i];
      const Value source = phi.args[std::find(phi.blocks.begin(), phi.blocks.end(), from) - phi.blocks.begin()];
      Expression& variable = values_[phi.results[0]];
      if (variable.text.empty()) variable = name({"", body_.typeOf(source)}, depth);
      const bool overwritten =
          std::any_of(insts.data(), &phi, [&](const Inst& earlier) { return earlier.results[0] == source; });
      assignments.push_back(format("{} = {};", variable.text,
                                   (overwritten ? name(valueOf(source), depth) : valueOf(source)).asBits().text));
    }
    for (const std::string& assignment : assignments) line(depth, assignment);
  }

  void printEdge(BlockId from, BlockId to, int depth) {
    assignPhis(from, to, depth);
    if (predecessors_[to] == 1 && depth < kDeepestNesting) return printBlock(to, depth);
    if (std::find(pending_.begin(), pending_.end(), to) == pending_.end()) pending_.push_back(to);
    line(depth, format("goto ptxLabel{};", to));
  }

  void printBlock(BlockId block, int depth) {
    for (const Inst& inst : body_.blocks[block].insts) {
      if (inst.op != Op::Phi && !ir::has(inst.op, ir::kTerminator)) printInstruction(inst, depth);
    }
    for (const std::string& result : std::exchange(results_, {})) line(depth, result);
    const Inst& last = body_.blocks[block].terminator();
    if (last.op == Op::Jump) return printEdge(block, last.blocks[0], depth);
    if (last.op != Op::Branch) return line(depth, last.op == Op::Trap ? "__builtin_trap();" : "return;");
    line(depth, format("if ({}) {{", valueOf(last.args[0]).text));
    printEdge(block, last.blocks[0], depth + 1);
    line(depth, "} else {");
    printEdge(block, last.blocks[1], depth + 1);
    line(depth, "}");
  }

  const ir::Kernel& kernel_;
  const ir::Function& body_;
  Speller& speller_;
  const Surroundings& surroundings_;
  std::vector<Expression> values_;
  std::vector<int> uses_, predecessors_;
  std::vector<BlockId> pending_{0};
  std::vector<std::string> declarations_, lines_, results_;
  int names_ = 0;
};

}  // namespace

Statements printKernel(const ir::Kernel& kernel, Speller& speller, const Surroundings& surroundings) {
  return Printer(kernel, speller, surroundings).run();
}

}  // namespace rewarp::port
