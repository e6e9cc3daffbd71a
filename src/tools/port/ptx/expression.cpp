#include "tools/port/ptx/expression.h"

#include <array>
#include <bit>
#include <cmath>

#include "support/error.h"
#include "support/lookup.h"
#include "tools/port/text.h"

namespace rewarp::port {
namespace {

using ir::Op;
using ir::Type;

/// As CUDA's intrinsics end.
std::string_view suffixOf(ir::Rounding rounding) {
  using enum ir::Rounding;
  return lookUp(rounding, {{Nearest, "rn"}, {Zero, "rz"}, {Down, "rd"}, {Up, "ru"}});
}

std::string_view rounderOf(ir::Rounding rounding) {
  using enum ir::Rounding;
  return lookUp(rounding, {{Nearest, "rint"}, {Zero, "trunc"}, {Down, "floor"}, {Up, "ceil"}});
}

/// As HIP's atomics and CUDA's reductions call it. The operands' type carries the sign.
std::string_view nameOf(ir::Combine combine) {
  using enum ir::Combine;
  return lookUp(combine, {{Add, "add"},
                          {MinS, "min"},
                          {MinU, "min"},
                          {MaxS, "max"},
                          {MaxU, "max"},
                          {And, "and"},
                          {Or, "or"},
                          {Xor, "xor"},
                          {FAdd, "add"}});
}

/// The value that an atomic leaves, from the old value `a` and its operand `b`.
std::string_view updateOf(ir::Combine combine) {
  using enum ir::Combine;
  return lookUp(combine, {{MinS, "b < a ? b : a"},
                          {MinU, "b < a ? b : a"},
                          {MaxS, "a < b ? b : a"},
                          {MaxU, "a < b ? b : a"},
                          {And, "a & b"},
                          {Or, "a | b"},
                          {Xor, "a ^ b"},
                          {FAdd, "a + b"},
                          {Increment, "a >= b ? 0 : a + 1"},
                          {Decrement, "a == 0 || a > b ? b : a - 1"}});
}

std::string_view signOf(uint64_t isSigned) { return isSigned != 0 ? "signed" : "unsigned"; }

[[noreturn]] void unsupported(std::string_view what) { fail(Status::NotSupported, "HIP cannot express {}", what); }

std::string call(std::string_view function, const std::vector<Expression>& args) {
  std::vector<std::string> texts;
  for (const Expression& argument : args) texts.push_back(argument.text);
  return format("{}({})", function, join(texts, ", "));
}

std::string cast(std::string_view type, std::string_view text) {
  return contains(type, " ") ? format("({})({})", type, text) : format("{}({})", type, text);
}

/// C++ promotes narrow operands, so their results are narrowed again.
Expression binary(const Expression& a, std::string_view symbol, const Expression& b, Type type, bool isFloat = false) {
  const std::string text = format("{} {} {}", a.operand(), symbol, b.operand());
  return type == Type::B8 || type == Type::B16 ? castTo(type, text, isFloat) : Expression{text, type, isFloat, true};
}

std::string_view symbolOf(Op op) {
  switch (op) {
    case Op::Add:
    case Op::FAdd: return "+";
    case Op::Sub: return "-";
    case Op::Mul:
    case Op::FMul: return "*";
    case Op::DivU:
    case Op::DivS:
    case Op::FDiv: return "/";
    case Op::RemU:
    case Op::RemS: return "%";
    case Op::And: return "&";
    case Op::Or: return "|";
    case Op::Xor: return "^";
    case Op::Shl: return "<<";
    case Op::ShrU:
    case Op::ShrS: return ">>";
    case Op::Equal: return "==";
    case Op::NotEqual: return "!=";
    case Op::LessU:
    case Op::LessS: return "<";
    case Op::LessEqualU:
    case Op::LessEqualS: return "<=";
    default: return "";
  }
}

Expression compareOrdered(uint64_t outcomes, const Expression& a, const Expression& b) {
  using ir::kEqual, ir::kGreater, ir::kLess;
  switch (outcomes) {
    case kLess: return binary(a, "<", b, Type::B1);
    case kEqual: return binary(a, "==", b, Type::B1);
    case kGreater: return binary(a, ">", b, Type::B1);
    case kLess | kEqual: return binary(a, "<=", b, Type::B1);
    case kGreater | kEqual: return binary(a, ">=", b, Type::B1);
    case kLess | kGreater: return {call("__builtin_islessgreater", {a, b}), Type::B1};
    case kLess | kEqual | kGreater: return {call("!__builtin_isunordered", {a, b}), Type::B1};
    default: return {"false", Type::B1};
  }
}

/// C++'s comparisons are false for a NaN, so one that must be true for it is the negation of its opposite.
Expression compareFloats(uint64_t outcomes, const Expression& a, const Expression& b) {
  if ((outcomes & ir::kUnordered) == 0) return compareOrdered(outcomes, a, b);
  return {"!" + compareOrdered(~outcomes & (ir::kLess | ir::kEqual | ir::kGreater), a, b).operand(), Type::B1};
}

std::string_view orderOf(ir::Order order) {
  using enum ir::Order;
  return lookUp(order, {{Weak, "__ATOMIC_RELAXED"},
                        {Relaxed, "__ATOMIC_RELAXED"},
                        {Acquire, "__ATOMIC_ACQUIRE"},
                        {Release, "__ATOMIC_RELEASE"},
                        {AcquireRelease, "__ATOMIC_ACQ_REL"},
                        {Sequential, "__ATOMIC_SEQ_CST"}});
}

std::string scopeOf(const ir::Inst& inst) {
  using enum ir::Scope;
  return format("__HIP_MEMORY_SCOPE_{}",
                lookUp(inst.scope, {{Block, "WORKGROUP"}, {Device, "AGENT"}, {System, "SYSTEM"}}));
}

Expression spellSpecial(ir::Special which) {
  using enum ir::Special;
  if (which < Lane) {
    return {format("unsigned({})", lookUp(which, {{ThreadX, "threadIdx.x"},
                                                  {ThreadY, "threadIdx.y"},
                                                  {ThreadZ, "threadIdx.z"},
                                                  {BlockSizeX, "blockDim.x"},
                                                  {BlockSizeY, "blockDim.y"},
                                                  {BlockSizeZ, "blockDim.z"},
                                                  {BlockX, "blockIdx.x"},
                                                  {BlockY, "blockIdx.y"},
                                                  {BlockZ, "blockIdx.z"},
                                                  {GridSizeX, "gridDim.x"},
                                                  {GridSizeY, "gridDim.y"},
                                                  {GridSizeZ, "gridDim.z"}}))};
  }
  if (which == Lane) return {"__lane_id() % 32", Type::B32, false, true};
  if (which != Warp) unsupported("this special register");
  return {"((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) / 32", Type::B32, false, true};
}

}  // namespace

std::string Expression::typeName() const {
  using enum Type;
  if (isFloat) return lookUp(type, {{B16, "_Float16"}, {B32, "float"}, {B64, "double"}});
  return lookUp(
      type,
      {{B1, "bool"}, {B8, "unsigned char"}, {B16, "unsigned short"}, {B32, "unsigned"}, {B64, "unsigned long long"}});
}

Expression Expression::asBits() const {
  if (!isFloat) return *this;
  Expression bits{"", type};
  bits.text = type == Type::B32 ? call("__float_as_uint", {*this})
                                : format("__builtin_bit_cast({}, {})", bits.typeName(), text);
  return bits;
}

Expression Expression::asFloat() const {
  if (isFloat) return *this;
  Expression number{"", type, true};
  number.text = type == Type::B32 ? call("__uint_as_float", {*this})
                                  : format("__builtin_bit_cast({}, {})", number.typeName(), text);
  return number;
}

Expression Expression::asSigned() const {
  using enum Type;
  const char* name = lookUp(type, {{B1, "int"}, {B8, "signed char"}, {B16, "short"}, {B32, "int"}, {B64, "long long"}});
  return {cast(name, asBits().text), type};
}

Expression constantOf(Type type, uint64_t bits, bool asFloat) {
  const double number =
      type == Type::B64 ? std::bit_cast<double>(bits) : std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (asFloat && type >= Type::B32 && std::isfinite(number)) {
    std::string text = type == Type::B64 ? format("{}", number) : format("{}", static_cast<float>(number));
    if (text.find_first_of(".e") == kNowhere) text += ".0";
    return {type == Type::B32 ? text + "f" : text, type, true, std::signbit(number)};
  }
  if (type == Type::B1) return {bits != 0 ? "true" : "false", type};
  const std::string digits = bits < 256 ? format("{}", bits) : format("{:#x}", bits);
  return type < Type::B32 ? castTo(type, digits) : Expression{digits + (type == Type::B64 ? "ull" : "u"), type};
}

Expression castTo(Type type, const std::string& text, bool isFloat) {
  return {cast(Expression{"", type, isFloat}.typeName(), text), type, isFloat};
}

Expression variableOf(std::string name, Type type, bool isFloat) { return {std::move(name), type, isFloat}; }

std::string Speller::use(std::string_view section, std::string function) {
  sections |= sectionNamed(section);
  return function;
}

Expression Speller::spell(const ir::Inst& inst, const std::vector<Expression>& args, Type type, uint32_t offset) {
  if (inst.op == Op::Select) {
    const bool isFloat = args[1].isFloat;
    return {format("{} ? {} : {}", args[0].operand(), args[1].operand(), args[2].like(isFloat).operand()), type,
            isFloat, true};
  }
  const bool convertsInteger = inst.op == Op::SToFloat || inst.op == Op::UToFloat;
  const bool takesFloats = ir::has(inst.op, ir::kFloat) && !convertsInteger;
  const bool flushes = inst.flush && ir::has(inst.op, ir::kFloat);
  const auto flush = [&](Expression value) {
    if (flushes && value.isFloat && (inst.op != Op::FConvert || value.type == Type::B32)) {
      value = {call(use("instructions", "rewarp::flushed"), {value}), value.type, true};
    }
    return value;
  };
  std::vector<Expression> operands;
  for (const Expression& argument : args) operands.push_back(flush(argument.like(takesFloats)));
  if (inst.op >= Op::FConvert && inst.op <= Op::UToFloat) return flush(spellConversion(inst, operands[0], type));
  if (takesFloats) return flush(spellFloat(inst, operands, type));
  if (ir::has(inst.op, ir::kPure)) return spellInteger(inst, operands, type);
  if (inst.op == Op::Special) return spellSpecial(inst.immAs<ir::Special>());
  // The wall clock ticks 100 million times a second.
  if (inst.op == Op::Clock)
    return castTo(type, inst.imm == ir::kClockCycles ? use("clocks", "clock64()") : "wall_clock64() * 10");
  return inst.op >= Op::WarpSync ? spellCollective(inst, operands, type) : spellMemory(inst, operands, type, offset);
}

Expression Speller::spellInteger(const ir::Inst& inst, const std::vector<Expression>& args, Type type) {
  const Expression& a = args[0];
  Expression b = args.back();
  const unsigned bits = ir::bitsOf(a.type);
  const std::string_view symbol = symbolOf(inst.op), wide = bits == 64 ? "ll" : "";
  if (inst.op == Op::Shl || inst.op == Op::ShrS || inst.op == Op::ShrU) {
    const bool inRange = isDigit(b.text[0]) && !b.compound && std::stoull(b.text, nullptr, 0) < bits;
    if (!inRange) b = binary(b, "%", constantOf(Type::B32, bits, false), Type::B32);
  }
  if (inst.op == Op::Xor && isAmong(b.text, "true 0xffffffffu 0xffffffffffffffffull"))
    return {(bits == 1 ? "!" : "~") + a.operand(), type};
  const auto choose = [&](const Expression& x, const char* function, const Expression& y) {
    return castTo(type, call(use("minimum", function), {x, y}));
  };
  switch (inst.op) {
    case Op::Mul: return binary(bits < 32 ? castTo(Type::B32, a.text) : a, symbol, b, type);
    case Op::ShrS: return castTo(type, format("{} >> {}", a.asSigned().text, b.operand()));
    case Op::DivS:
    case Op::RemS: return castTo(type, format("{} {} {}", a.asSigned().text, symbol, b.asSigned().text));
    case Op::LessS:
    case Op::LessEqualS: return binary(a.asSigned(), symbol, b.asSigned(), type);
    case Op::MinS: return choose(a.asSigned(), "min", b.asSigned());
    case Op::MaxS: return choose(a.asSigned(), "max", b.asSigned());
    case Op::MinU: return choose(a, "min", b);
    case Op::MaxU: return choose(a, "max", b);
    case Op::MulHighS:
      return castTo(type, format("{}({}) * {} >> {}", bits == 64 ? "__int128_t" : "(long long)", a.asSigned().text,
                                 b.asSigned().text, bits));
    case Op::MulHighU:
      return castTo(type, format("{}({}) * {} >> {}", bits == 64 ? "__uint128_t" : "(unsigned long long)", a.text,
                                 b.operand(), bits));
    case Op::PopCount: return castTo(type, call(format("__popc{}", wide), args));
    case Op::LeadingZeros:
      return castTo(type, call(format("__clz{}", wide), args) + (bits < 32 ? format(" - {}", 32 - bits) : ""));
    case Op::BitReverse: return castTo(type, call(format("__builtin_bitreverse{}", bits), args));
    case Op::BytePermute: return {call(use("instructions", "rewarp::prmt"), args)};
    case Op::Dot4:
      return {call(use("instructions", format("rewarp::dot4<{} char, {} char>", signOf(inst.imm & ir::kSignedA),
                                              signOf(inst.imm & ir::kSignedB))),
                   args)};
    case Op::Truncate: return castTo(type, type == Type::B1 ? a.operand() + " & 1" : a.text);
    case Op::ExtendU: return castTo(type, a.text);
    case Op::ExtendS: return castTo(type, (bits == 1 ? "-" : "") + a.asSigned().text);
    default: break;
  }
  if (symbol.empty()) unsupported(ir::infoOf(inst.op).name);
  return bits == 1 ? castTo(type, binary(a, symbol, b, type).text) : binary(a, symbol, b, type);
}

Expression Speller::spellFloat(const ir::Inst& inst, const std::vector<Expression>& args, Type type) {
  const bool nearest = inst.rounding == ir::Rounding::Nearest;
  const std::string_view mode = suffixOf(inst.rounding);
  const std::string_view suffix = lookUp(args[0].type, {{Type::B16, "f16"}, {Type::B32, "f"}, {Type::B64, ""}});
  const auto builtin = [&](std::string_view name) {
    return Expression{call(format("__builtin_{}{}", name, suffix), args), type, true};
  };
  const auto rounded = [&](std::string_view name) {
    return Expression{call(use("rounding", format("rewarp_{}{}_{}", type == Type::B64 ? 'd' : 'f', name, mode)), args),
                      type, true};
  };
  const auto single = [&](std::string_view name) { return Expression{call(name, args), type, true}; };
  switch (inst.op) {
    case Op::FAdd:
    case Op::FMul:
    case Op::FDiv:
      if (type == Type::B16 || (nearest && (inst.contract || inst.op == Op::FDiv)))
        return binary(args[0], symbolOf(inst.op), args[1], type, true);
      return rounded(inst.op == Op::FAdd ? "add" : inst.op == Op::FMul ? "mul" : "div");
    case Op::FSqrt: return type == Type::B16 ? builtin("sqrt") : rounded("sqrt");
    case Op::Fma:
      if (!nearest && type != Type::B32) unsupported("fma on doubles with directed rounding");
      return nearest ? builtin("fma") : rounded("maf");
    case Op::FNeg: return {"-" + args[0].operand(), type, true, true};
    case Op::FAbs: return builtin("fabs");
    case Op::FMin: return builtin("fmin");
    case Op::FMax: return builtin("fmax");
    case Op::FRound: return builtin(rounderOf(inst.rounding));
    case Op::FCompare: return compareFloats(inst.imm, args[0], args[1]);
    case Op::ApproxRcp: return binary(constantOf(type, 0x3f800000, true), "/", args[0], type, true);
    case Op::ApproxSqrt: return single("sqrtf");
    case Op::ApproxRsqrt: return single("rsqrtf");
    case Op::ApproxExp2: return single("exp2f");
    case Op::ApproxLog2: return single("log2f");
    case Op::ApproxSin: return single("__sinf");
    case Op::ApproxCos: return single("__cosf");
    case Op::ApproxTanh: return single("tanhf");
    default: unsupported(ir::infoOf(inst.op).name);
  }
}

Expression Speller::spellConversion(const ir::Inst& inst, const Expression& from, Type type) {
  if (inst.op == Op::FloatToS || inst.op == Op::FloatToU) {
    const std::string integer =
        format("{} {}", inst.op == Op::FloatToS ? "signed" : "unsigned", type == Type::B64 ? "long long" : "int");
    return castTo(type, call(use("instructions", format("rewarp::saturated<{}>", integer)), {from}));
  }
  const Expression value = inst.op == Op::SToFloat ? from.asSigned() : from;
  if (inst.rounding == ir::Rounding::Nearest || type > from.type) return castTo(type, value.text, true);
  if (type == Type::B16) unsupported("a conversion to half precision with directed rounding");
  const std::string integer = format("{}{}", inst.op == Op::UToFloat ? "u" : "", from.type == Type::B64 ? "ll" : "int");
  const std::string source = from.isFloat ? "double" : integer;
  const std::string function =
      format("__{}2{}_{}", source, type == Type::B64 ? "double" : "float", suffixOf(inst.rounding));
  return {call(function, {value}), type, true};
}

std::string Speller::pointer(ir::Space space, const Expression& address, uint32_t offset) {
  const std::string place = offset == 0 ? address.text : format("{} + {}", address.operand(), offset);
  if (space == ir::Space::Shared)
    return use("memory", format("rewarp_cvta_shared_to_generic({}{})", sharedBase_,
                                sharedBase_.empty() ? place : "(" + place + ")"));
  if (space == ir::Space::Param) unsupported("the address of a kernel's parameter");
  if (space == ir::Space::Local && sharedBase_.empty()) unsupported("an address in local memory");
  return space == ir::Space::Local ? format("(frame + ({}))", place) : format("(void*)({})", place);
}

Expression Speller::spellMemory(const ir::Inst& inst, const std::vector<Expression>& args, Type type, uint32_t offset) {
  if (inst.op == Op::Fence)
    return {format(
        R"({}, __builtin_amdgcn_fence({}, "{}"))", use("barriers", "rewarp_finishLoads()"), orderOf(inst.order),
        lookUp(inst.scope, {{ir::Scope::Block, "workgroup"}, {ir::Scope::Device, "agent"}, {ir::Scope::System, ""}}))};
  if (inst.op == Op::Sleep) return {"__builtin_amdgcn_s_sleep(1)"};
  if (inst.op == Op::InSpace || inst.op == Op::FromGeneric) {
    if (inst.space != ir::Space::Shared && inst.op == Op::FromGeneric) unsupported("an address in local memory");
    if (inst.space == ir::Space::Param) return {"false", type};
    if (inst.op == Op::InSpace)
      return castTo(type, use("memory", format("rewarp_is{}((void*)({}))",
                                               inst.space == ir::Space::Shared ? "Shared" : "Local", args[0].text)));
    return castTo(type, use("memory", format("rewarp_cvta_generic_to_shared((void*)({})){}", args[0].text,
                                             sharedBase_.empty() ? "" : format(" - ({}0)", sharedBase_))));
  }
  if (args.empty()) unsupported(ir::infoOf(inst.op).name);
  const std::string address = pointer(inst.space, args[0], offset);
  const std::string element = inst.op == Op::Store ? args[1].typeName() : Expression{"", type}.typeName();
  const std::string ordering = format("{}, {}", orderOf(inst.order), scopeOf(inst));
  const bool weak = inst.order == ir::Order::Weak;
  switch (inst.op) {
    case Op::ToGeneric: return castTo(type, address);
    case Op::Load:
      return {weak ? use("ptx", format("rewarp::load<{}>({})", element, address))
                   : format("__hip_atomic_load(({}*){}, {})", element, address, ordering),
              type};
    case Op::Store:
      return {weak ? use("ptx", format("rewarp::store<{}>({}, {})", element, address, args[1].text))
                   : format("__hip_atomic_store(({}*){}, {}, {})", element, address, args[1].text, ordering)};
    case Op::CompareExchange:
      return {format("__sync_val_compare_and_swap(({}*){}, {}, {})", element, address, args[1].text, args[2].text),
              type};
    case Op::Atomic: return spellAtomic(inst, address, args[1]);
    default: unsupported(ir::infoOf(inst.op).name);
  }
}

Expression Speller::spellAtomic(const ir::Inst& inst, const std::string& address, const Expression& operand) {
  using ir::Combine;
  const auto combine = inst.immAs<Combine>();
  if (combine > Combine::FAdd || (combine == Combine::FAdd && operand.type == Type::B16)) {
    const bool packed = operand.type == Type::B32, half = combine <= Combine::FAddHalf2;
    const std::string element = format("{}{}", half ? "__half" : "__hip_bfloat16", packed ? "2" : "");
    return {use("half", format("rewarp::bitCast<{0}>(atomicAdd(({1}*){2}, rewarp::bitCast<{1}>({3})))",
                               operand.typeName(), element, address, operand.text)),
            operand.type};
  }
  const bool isSigned = combine == Combine::MinS || combine == Combine::MaxS, isFloat = combine == Combine::FAdd;
  const Expression value = isSigned ? operand.asSigned() : operand.like(isFloat);
  const std::string element = isSigned ? (operand.type == Type::B64 ? "long long" : "int") : value.typeName();
  const bool wraps = combine == Combine::Increment || combine == Combine::Decrement;
  const bool crossesBus = combine == Combine::Add || combine == Combine::Exchange;
  if (wraps || (!crossesBus && inst.space != ir::Space::Shared)) {
    const std::string update = format("rewarp::updateAtomically<{}>(({}*){}, {}, [](auto a, auto b) {{ return {}; }})",
                                      orderOf(inst.order), element, address, value.text, updateOf(combine));
    return castTo(operand.type, use("updates", update), isFloat);
  }
  const std::string name = combine == Combine::Exchange ? "exchange" : format("fetch_{}", nameOf(combine));
  return castTo(operand.type,
                format("__hip_atomic_{}(({}*){}, {}, {}, {})", name, element, address, value.text, orderOf(inst.order),
                       scopeOf(inst)),
                isFloat);
}

Expression Speller::spellCollective(const ir::Inst& inst, const std::vector<Expression>& args, Type type) {
  if (ir::has(inst.op, ir::kBarrier)) {
    if (inst.op == Op::BarrierArrive || args[1].text != "0u") unsupported("a barrier for part of a block");
    return inst.op == Op::Barrier ? Expression{use("barriers", "__syncthreads()")}
                                  : castTo(type, call(use("votes", "__syncthreads_count"), {args[2]}));
  }
  switch (inst.op) {
    case Op::WarpSync: return {use("warp", "rewarp_syncwarp()")};
    case Op::ActiveMask: return {use("warp", "rewarp_activemask()")};
    case Op::Shuffle: return {call(use("warp", "rewarp::readLane"), {args[1], args[2]})};
    case Op::Ballot: return {call(use("warp", "rewarp_ballot_sync"), args)};
    case Op::Match: return {call(use("warp", "rewarp_match_any_sync"), args)};
    case Op::Reduce: {
      const bool isSigned =
          inst.immAs<ir::Combine>() == ir::Combine::MinS || inst.immAs<ir::Combine>() == ir::Combine::MaxS;
      const std::string function = format("rewarp_reduce_{}_sync", nameOf(inst.immAs<ir::Combine>()));
      return castTo(type, call(use("warp", function), {args[0], isSigned ? args[1].asSigned() : args[1]}));
    }
    case Op::Mma: {
      using enum ir::MatrixKind;
      const char* function = lookUp(inst.immAs<ir::MatrixKind>(),
                                    {{F16, "mmaOnUnit<rewarp::kHalves, float, rewarp::dotHalves>"},
                                     {Bf16, "mmaOnUnit<rewarp::kBfloats, float, rewarp::dotBfloats>"},
                                     {Tf32, "mma<rewarp::dotTf32>"},
                                     {S8S8, "mmaOnUnit<rewarp::kBytes, int, rewarp::dot4<signed char, signed char>>"},
                                     {S8U8, "mma<rewarp::dot4<signed char, unsigned char>>"},
                                     {U8S8, "mma<rewarp::dot4<unsigned char, signed char>>"},
                                     {U8U8, "mma<rewarp::dot4<unsigned char, unsigned char>>"}});
      return {use("tiles", format("rewarp::{}({}, {}, {})", function, call("make_uint4", {&args[1], &args[5]}),
                                  call("make_uint2", {&args[5], &args[7]}),
                                  call("make_uint4", {args.begin() + 7, args.end()})))};
    }
    default: unsupported(ir::infoOf(inst.op).name);
  }
}

}  // namespace rewarp::port
