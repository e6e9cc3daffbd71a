#include "compiler/codegen/spirv/generate.h"

#include <algorithm>
#include <utility>

#include "compiler/codegen/spirv/arithmetic.h"
#include "compiler/codegen/spirv/cooperation.h"
#include "compiler/codegen/spirv/emitter.h"
#include "compiler/codegen/spirv/interleave.h"
#include "compiler/codegen/spirv/memory.h"
#include "compiler/ir/capabilities.h"
#include "compiler/ir/fragments/reload.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/flushing.h"
#include "compiler/ir/passes/passes.h"
#include "compiler/ir/validate.h"
#include "support/bits.h"
#include "support/error.h"
#include "support/stack.h"

namespace rewarp::codegen::spirv {
namespace {

using gpu::LaunchValues;
using ir::Builder;
using ir::Expansion;
using ir::Inst;
using ir::Op;
using ir::Space;
using ir::Special;
using ir::Term;
using ir::Type;

/// Collectives are expanded once their lanes are sure to run together, and floats and atomics by passes of our own.
constexpr ir::Capabilities kLeftForLater{.products = ir::Products::All,
                                         .matrixLoads = true,
                                         .matrixStores = true,
                                         .copies = ir::Copies::Overlapped,
                                         .matchAndReduce = true,
                                         .directedRounding = true,
                                         .floatAtomics = true};

bool readsParameter(const Inst& inst) { return inst.op == Op::Load && inst.space == Space::Param; }

class Generator {
 public:
  Generator(ir::Kernel& kernel, const Target& target, const Variant& variant)
      : kernel_(kernel),
        body_(kernel.body),
        target_(target),
        variant_(variant),
        binder_(kernel, {.block = variant.block, .dynamicShared = variant.dynamicSharedBytes != 0}),
        threads_(alignUp(variant.block.count(), std::max(target.subgroupSize, 1U))),
        sharedBytes_(alignUp(kernel.sharedBytes + variant.dynamicSharedBytes, ir::kBarrierStateAlignment)) {}

  Shader run() {
    specialize(body_, variant_.block);
    foldThreadRanges(body_, variant_.block);
    tidy();
    spreadFlushing(body_);
    expandMissing(body_, kLeftForLater);
    if (threads_ != variant_.block.count()) atStart([&](Builder& b) { exitIfPadding(b); });
    prepareCooperation();
    tidy();
    structure(body_);
    narrowBarriers(body_);
    const bool interleaves = variant_.hasLargeGrid && gainsFromInterleaving(body_);
    expand(body_, [&](Builder& b, const Inst& inst) { return bind(b, inst); });
    if (interleaves) {
      interleaveBlocks(body_, placedWord(offsetof(Placement, blocks)));
      shader_.blocksInWorkgroup = kInterleavedBlocks;
    }
    atStart([&](Builder& b) { binder_.exitAfterEarlierTrap(b); });
    prepareMemory();
    tidy();
    const bool flushesSingles = prepareArithmetic();
    prepareArguments();
    structure(body_);
    validate(body_, "preparing for Vulkan");
    shader_.code = Emitter({.kernel = kernel_,
                            .target = target_,
                            .threads = threads_,
                            .sharedBytes = sharedBytes_,
                            .pushedWords = static_cast<uint32_t>(shader_.pushed.size()),
                            .flushesSingles = flushesSingles})
                       .run();
    return std::move(shader_);
  }

 private:
  void tidy() {
    buildSsa(body_);
    simplify(body_);
  }

  void atStart(const std::function<void(Builder&)>& emit) {
    bool isFirst = true;
    expand(body_, [&](Builder& b, const Inst&) {
      if (std::exchange(isFirst, false)) emit(b);
      return Expansion();
    });
  }

  Term launchValue(Builder& b, Type type, size_t offset) const { return {b, binder_.read(b, type, offset)}; }
  Term placement(Builder& b, Type type, size_t offset) const {
    return launchValue(b, type, placementOffset(kernel_) - gpu::launchValuesOffset(kernel_) + offset);
  }
  LaunchTerm placedWord(size_t offset) const {
    return [this, offset](Builder& b) { return placement(b, Type::B32, offset); };
  }
  LaunchTerm placedAddress(size_t offset) const {
    return [this, offset](Builder& b) { return placement(b, Type::B64, offset); };
  }

  /// A workgroup consists of whole subgroups.
  void exitIfPadding(Builder& b) const {
    const Term thread = Term(b, b.special(Special::Warp)) * ir::kWarpSize + Term(b, b.special(Special::Lane));
    emitIf(thread >= variant_.block.count(), [&] { b.terminate(Op::Exit); });
  }

  void expandLarge(bool keepsProducts) {
    ir::Capabilities capabilities = kLeftForLater;
    capabilities.matrixLoads = capabilities.matrixStores = capabilities.matchAndReduce = false;
    capabilities.products = keepsProducts ? ir::Products::Plain : ir::Products::None;
    const auto lacks = [&](const Inst& inst) {
      return inst.op == Op::Mma && target_.matrixUnit(ir::Product::of(inst).kind) == nullptr;
    };
    if (anyInst(body_, [&](const Inst& inst) { return lacks(inst) || inst.op == Op::LoadMatrix; })) {
      tidy();
      structure(body_);
      reloadFactors(body_, {.block = {variant_.block},
                            .expands = lacks,
                            .inLockStep = target_.subgroupSize != 0 && target_.independentSubgroups});
    }
    expandMissing(body_, capabilities);
  }

  /// Shared memory is the kernel's own, then the barriers' state, then the board, as far as those are needed.
  void prepareCooperation() {
    const bool counts = anyInst(body_, [](const Inst& inst) { return inst.op == Op::BarrierCount; });
    expand(body_, [&](Builder& b, const Inst& inst) { return expandBarrierCount(b, kernel_, inst); });
    tidy();
    structure(body_);
    const ir::Board board{.address = sharedBytes_ + ir::kBarrierStateBytes, .threads = threads_};
    const SharedNeeds needs = arrangeCooperation(kernel_, target_, variant_, board, binder_,
                                                 [&](bool keepsProducts) { expandLarge(keepsProducts); });
    if (counts || needs.barrierState) sharedBytes_ = board.address;
    if (needs.board) sharedBytes_ = board.address + board.bytes();
  }

  Term threadIndex(Builder& b, Special axis) const {
    const Term thread(b, b.special(Special::ThreadX));
    const auto [x, y, z] = variant_.block;
    if (axis == Special::ThreadX) return y * z == 1 ? thread : thread % x;
    if (axis == Special::ThreadY) return z == 1 ? thread / x : thread / x % y;
    return thread / (uint64_t{x} * y);
  }

  Expansion bind(Builder& b, const Inst& inst) const {
    if (inst.op == Op::Clock) {
      const Term rate = launchValue(b, Type::B32, offsetof(LaunchValues, nanosecondsPerTick));
      return std::vector{(Term(b, b.emit(Op::Clock, {})) * rate.as(Type::B64)).value()};
    }
    if (inst.op != Op::Special) return binder_.bind(b, inst);
    const auto which = inst.immAs<Special>();
    if (which <= Special::ThreadZ) return std::vector{threadIndex(b, which).value()};
    if (which == Special::Warp) return std::vector{(Term(b, b.special(Special::ThreadX)) / ir::kWarpSize).value()};
    if (which < Special::BlockX || which > Special::BlockZ) return binder_.bind(b, inst);
    const size_t axis = inst.imm - static_cast<size_t>(Special::BlockX);
    const Term first = placement(b, Type::B32, offsetof(Placement, firstBlock) + 4 * axis);
    return std::vector{(first + Term(b, b.special(which))).value()};
  }

  Term spillOfBlock(Builder& b) const {
    const auto size = [&](size_t axis) { return placement(b, Type::B32, offsetof(Placement, blocks) + 4 * axis); };
    const auto index = [&](Special axis) { return Term(b, b.special(axis)); };
    const Term block = (index(Special::BlockZ) * size(1) + index(Special::BlockY)) * size(0) + index(Special::BlockX);
    return launchValue(b, Type::B64, offsetof(LaunchValues, spill)) + block.as(Type::B64) * shader_.spilledBytes;
  }

  /// Vulkan states no limit for a thread's own arrays, but drivers fail on large ones.
  void spillWhatDoesNotFit() {
    constexpr uint32_t kLargestFrame = 8 << 10, kAlignment = 1024;
    const uint32_t shared =
        sharedBytes_ > target_.sharedBytes ? alignUp(std::exchange(sharedBytes_, 0), kAlignment) : 0;
    const uint32_t frame = body_.frameBytes > kLargestFrame ? alignUp(body_.frameBytes, kAlignment) : 0;
    shader_.spilledBytes = shared + frame * threads_;
    if (shared != 0) spill(body_, Space::Shared, [&](Builder& b) { return spillOfBlock(b); });
    if (frame == 0) return;
    spill(body_, Space::Local, [&](Builder& b) {
      return spillOfBlock(b) + (Term(b, b.special(Special::ThreadX)) * frame + shared).as(Type::B64);
    });
  }

  void reportWildAddress(Term isMisaligned) const {
    Builder& b = isMisaligned.builder();
    const Term illegal = launchValue(b, Type::B32, offsetof(LaunchValues, firstTrap)) + (kernel_.traps.size() - 2);
    const Term number = illegal + isMisaligned.as(Type::B32);
    const auto store = [&](size_t record, size_t field, Term word) {
      b.emit(Op::Store, {(launchValue(b, Type::B64, record) + field).value(), word.value()},
             {.space = Space::Global, .order = ir::Order::Relaxed, .scope = ir::Scope::System});
    };
    store(offsetof(LaunchValues, faultOnDevice), offsetof(gpu::FaultWords, launch),
          launchValue(b, Type::B32, offsetof(LaunchValues, number)));
    store(offsetof(LaunchValues, faultOnHost), offsetof(gpu::FaultWords, trap), number);
  }

  void prepareMemory() {
    removeGenericAddresses(body_);
    const auto mayLock = [&](const Inst& inst) {
      return has(inst.op, ir::kPolls) && inst.space == Space::Shared && body_.typeOf(inst.results[0]) == Type::B64;
    };
    const uint32_t lockAddress = sharedBytes_;
    if (!target_.hasWideSharedAtomics && anyInst(body_, mayLock)) sharedBytes_ += 16;
    spillWhatDoesNotFit();
    expandAtomics(kernel_, target_, lockAddress);
    if (!target_.checksAddresses) return;
    checkAddresses(body_, placedAddress(offsetof(Placement, lowest)), placedAddress(offsetof(Placement, extent)),
                   placedAddress(offsetof(Placement, sink)),
                   [&](Term isMisaligned) { reportWildAddress(isMisaligned); });
  }

  /// Gives whether the shader must ask for singles to be flushed.
  bool prepareArithmetic() {
    const bool flushes = target_.canFlushSingles() && mostlyFlushes(body_);
    Target inEffect = target_;
    FloatSupport& singles = inEffect.singles;
    if (flushes) {
      singles.keepsSubnormals = singles.fmaKeepsSubnormals = false;
      singles.approximationsThatKeep.clear();
      singles.flushes = singles.fmaFlushes = true;
    }
    contractProducts(body_, inEffect);
    const uint32_t spareWord = alignUp(sharedBytes_, 4);
    const bool hasRoom = spareWord + 4 <= target_.sharedBytes;
    const Guesses guesses = guessFloats(body_, inEffect, placedWord(offsetof(Placement, zero)),
                                        hasRoom ? std::optional(spareWord) : std::nullopt);
    if (guesses.usesSpareWord) sharedBytes_ = spareWord + 4;
    expandFloats(body_, inEffect, guesses);
    tidy();
    expandIntegers(body_);
    return flushes;
  }

  /// The words of the arguments that are read at constant offsets become push constants, as far as there is room. All
  /// others are read from a copy in memory.
  void choosePushedWords() {
    std::vector<uint32_t>& pushed = shader_.pushed;
    // Leaves room for the address of the copy, and the bias.
    const size_t room = target_.pushBytes / 4 - 4;
    expand(body_, [&](Builder& b, const Inst& inst) -> Expansion {
      if (!readsParameter(inst)) return {};
      if (body_.isConstant(inst.args[0])) {
        const uint64_t first = body_.bitsOfConstant(inst.args[0]);
        const uint64_t end = first + inst.results.size() * bytesOf(b.typeOf(inst.results[0]));
        std::vector<uint32_t> missing;
        for (uint32_t word = first / 4 * 4; word < end; word += 4) {
          if (std::ranges::count(pushed, word) == 0) missing.push_back(word);
        }
        if (pushed.size() + missing.size() <= room) {
          pushed.insert(pushed.end(), missing.begin(), missing.end());
          return {};
        }
      }
      shader_.readsArguments = true;
      const Term address =
          placement(b, Type::B64, offsetof(Placement, arguments)) + Term(b, inst.args[0]).as(Type::B64);
      return b.emitMany(Op::Load, {address.value()}, std::vector(inst.results.size(), b.typeOf(inst.results[0])),
                        {.readOnly = true, .space = Space::Global});
    });
    pushed.clear();
  }

  void prepareArguments() {
    tidy();
    choosePushedWords();
    if (target_.biased) removeBias(body_, placedAddress(offsetof(Placement, bias)));
    resizeAccesses(body_, target_);
    tidy();
    std::vector<uint32_t>& pushed = shader_.pushed;
    expand(body_, [&](Builder& b, const Inst& inst) -> Expansion {
      if (!readsParameter(inst)) return {};
      ensure(body_.isConstant(inst.args[0]), "pushed words are read at constant offsets");
      const uint32_t offset = body_.bitsOfConstant(inst.args[0]);
      const size_t index = std::ranges::find(pushed, offset) - pushed.begin();
      if (index == pushed.size()) pushed.push_back(offset);
      return std::vector{b.emitAs(Type::B32, Op::Load, {b.word(4 * index)}, inst)};
    });
  }

  ir::Kernel& kernel_;
  ir::Function& body_;
  const Target& target_;
  const Variant variant_;
  const gpu::Binder binder_;
  const uint32_t threads_;
  uint32_t sharedBytes_;
  Shader shader_;
};

}  // namespace

void addAddressTraps(ir::Interface& kernel) {
  kernel.traps.push_back({Status::IllegalAddress, "a thread used an illegal address"});
  kernel.traps.push_back({Status::MisalignedAddress, "a thread used a misaligned address"});
}

uint32_t placementOffset(const ir::Interface& kernel) { return gpu::argumentBytes(kernel); }

Shader generate(ir::Kernel kernel, const Target& target, const Variant& variant) {
  return onOwnStack([&] { return Generator(kernel, target, variant).run(); });
}

}  // namespace rewarp::codegen::spirv
