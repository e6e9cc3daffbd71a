#include <algorithm>
#include <atomic>

#include "driver/runtime/memory.h"
#include "driver/runtime/module.h"
#include "driver/runtime/stream.h"
#include "support/poll.h"

// Stream memory operations.
namespace rewarp::runtime {
namespace {

using Action = WordAccess::Action;

// Words are compared in the top bits of 64, so that both widths wrap alike. `action` is a WordAccess::Action.
constexpr const char* kPtx = R"(.version 7.0
.target sm_70
.address_size 64
.entry access(.param .u64 address, .param .u64 value, .param .u32 action, .param .u32 bytes) {
  .reg .b64 %address, %value, %word, %mask, %difference, %both, %either;
  .reg .b32 %action, %bytes, %shift;
  .reg .pred %wide, %is, %met;
  ld.param.u64 %address, [address];
  ld.param.u64 %value, [value];
  ld.param.u32 %action, [action];
  ld.param.u32 %bytes, [bytes];
  setp.eq.u32 %wide, %bytes, 8;
  setp.ne.u32 %is, %action, 4;
  @%is bra AWAIT;
  fence.acq_rel.sys;
  @%wide st.volatile.global.u64 [%address], %value;
  @!%wide st.volatile.global.u32 [%address], %value;
  ret;
AWAIT:
  selp.b32 %shift, 0, 32, %wide;
  shl.b64 %value, %value, %shift;
  shl.b64 %mask, -1, %shift;
POLL:
  @%wide ld.volatile.global.u64 %word, [%address];
  @!%wide ld.volatile.global.u32 %word, [%address];
  shl.b64 %word, %word, %shift;
  sub.s64 %difference, %word, %value;
  and.b64 %both, %word, %value;
  or.b64 %either, %word, %value;
  setp.ge.s64 %met, %difference, 0;
  setp.eq.u32 %is, %action, 1;
  @%is setp.eq.s64 %met, %difference, 0;
  setp.eq.u32 %is, %action, 2;
  @%is setp.ne.b64 %met, %both, 0;
  setp.eq.u32 %is, %action, 3;
  @%is setp.ne.b64 %met, %either, %mask;
  @!%met bra POLL;
  fence.acq_rel.sys;
  ret;
})";

struct WordKernel : Context::Extension {
  explicit WordKernel(Context& context) {
    const auto module = loadModule(context, {{"stream memory operations", kPtx}});
    function = module->function(module->code().kernel("access"));
  }

  std::shared_ptr<Function> function;
};

void accessOnDevice(Stream& stream, const WordAccess& access) {
  const struct {
    uint64_t address, value;
    uint32_t action, bytes;
  } arguments{access.address, access.value, static_cast<uint32_t>(access.action), access.bytes};
  const auto bytes = std::as_bytes(std::span(&arguments, 1));
  run(stream, LaunchOperation{.function = stream.context().extension<WordKernel>()->function,
                              .parameters = {bytes.begin(), bytes.end()}});
}

template <class Word>
void accessOnHost(const WordAccess& access, const Context& context) {
  const std::atomic_ref<Word> word(*static_cast<Word*>(pointerTo(access.address)));
  const auto value = static_cast<Word>(access.value);
  if (access.action == Action::Write) return word.store(value);
  pollUntil([&] {
    // A kernel that has failed will never write it.
    if (context.failure() != Status::Ok) return true;
    switch (access.action) {
      case Action::AwaitAtLeast: return static_cast<std::make_signed_t<Word>>(word - value) >= 0;
      case Action::AwaitEqual: return word == value;
      case Action::AwaitAnd: return (word & value) != 0;
      default: return ~(word | value) != 0;
    }
  });
}

}  // namespace

void validate(const WordOperation& words) {
  for (const WordAccess& access : words.accesses) {
    if (access.action == Action::Barrier) continue;
    if (access.address % access.bytes != 0) fail(Status::InvalidValue, "{:#x} is misaligned", access.address);
    allocationCovering(access.address, access.bytes);
  }
}

void run(Stream& stream, const WordOperation& words) {
  for (const WordAccess& access : words.accesses) {
    // A queue's work is already ordered as strongly as a barrier would make it.
    if (access.action == Action::Barrier) continue;
    if (!stream.device().info().sharesHostMemory) {
      accessOnDevice(stream, access);
      continue;
    }
    stream.enqueue([&](device::Queue& queue) {
      queue.call([access, &context = stream.context()] {
        if (context.failure() != Status::Ok) return;
        access.bytes == 4 ? accessOnHost<uint32_t>(access, context) : accessOnHost<uint64_t>(access, context);
      });
    });
  }
}

}  // namespace rewarp::runtime
