#include "tools/check/oracle/kernel.h"

#include <map>

#include "support/format.h"

namespace rewarp::oracle {
namespace {

constexpr size_t kScratchBytesPerBlock = 32 * kBlockThreads, kMapBytes = 128, kBlocks = kThreads / kBlockThreads;

constexpr std::string_view kEntry = "\n.visible .entry batch(.param .u64 buffer) .maxntid 256";
constexpr std::string_view kPrologue = R"( {
.shared .align 32 .b8 tile[8192];
.reg .b32 tid, lane, block, id, smem;
.reg .b64 %buffer, %mine2, %mine4, %mine8, %scratch;
mov.u32 tid, %tid.x;
mov.u32 lane, %laneid;
mov.u32 block, %ctaid.x;
mad.lo.u32 id, block, 256, tid;
mov.u32 smem, tile;
ld.param.u64 %buffer, [buffer];
cvta.to.global.u64 %buffer, %buffer;
mad.wide.u32 %mine2, id, 2, %buffer;
mad.wide.u32 %mine4, id, 4, %buffer;
mad.wide.u32 %mine8, id, 8, %buffer;
mad.wide.u32 %scratch, block, 8192, %buffer;
)";

constexpr std::string_view kTemporaries =
    ".reg .b16 h<4>, %flag; .reg .b32 t<8>; .reg .b64 w<4>, mem; .reg .pred p, q, r;\n";

class Assembler {
 public:
  Kernel run(const Batch& batch) {
    kernel_.ptx =
        format("{}{}{}{}", batch.header, kEntry, batch.isOneCluster ? " .reqnctapercluster 3" : "", kPrologue);
    for (const Case& one : batch.cases) add(one);
    kernel_.ptx += "ret;\n}\n";
    return std::move(kernel_);
  }

 private:
  size_t reserve(size_t bytes) {
    kernel_.memory.append(bytes, '\0');
    return kernel_.memory.size() - bytes;
  }

  size_t placeOf(const Register& input) {
    const auto [entry, fresh] = inputsAt_.emplace(input.source, kernel_.memory.size());
    if (!fresh) return entry->second;
    for (const uint64_t value : input.values) {
      kernel_.memory.append(reinterpret_cast<const char*>(&value), input.type.bytes());
    }
    return entry->second;
  }

  void declare(const Register& each) {
    kernel_.ptx +=
        format(".reg .{} {}; ", each.type.isPredicate() ? "pred" : format("b{}", each.type.bytes() * 8), each.name);
  }

  void load(const Register& input) {
    const unsigned bytes = input.type.bytes();
    const std::string name = input.type.isPredicate() ? "%flag" : input.name;
    kernel_.ptx += format("ld.global.nc.b{} {}, [%mine{}+{}];\n", bytes * 8, name, bytes, placeOf(input));
    if (input.type.isPredicate()) kernel_.ptx += format("setp.ne.b16 {}, %flag, 0;\n", input.name);
  }

  void store(const Register& output) {
    const unsigned bytes = output.type.bytes();
    const std::string name = output.type.isPredicate() ? "%flag" : output.name;
    if (output.type.isPredicate()) kernel_.ptx += format("selp.b16 %flag, 1, 0, {};\n", output.name);
    kernel_.ptx +=
        format("st.global.b{} [%mine{}+{}], {};\n", bytes * 8, bytes, reserve(size_t{bytes} * kThreads), name);
  }

  void addMaps(const Tensor& tensor, size_t memoryAt) {
    // The size keeps what follows aligned.
    const size_t mapsAt = reserve(size_t{2} * kThreads);
    for (size_t block = 0; block < kBlocks; ++block) {
      kernel_.tensors.push_back({tensor, mapsAt + block * kMapBytes, memoryAt + block * kScratchBytesPerBlock});
    }
    kernel_.ptx += format(
        ".reg .b64 map; mad.wide.u32 map, block, {}, %buffer; add.u64 map, map, {};\n"
        "cvta.global.u64 map, map;\n",
        kMapBytes, mapsAt);
  }

  void add(const Case& one) {
    kernel_.ptx += format("{{ // {}\n{}", one.name, kTemporaries);
    for (const Register& input : one.inputs) {
      declare(input);
      load(input);
    }
    for (const Register& output : one.outputs) {
      declare(output);
      kernel_.ptx += format("mov.{} {}, 0;\n",
                            output.type.isPredicate() ? "pred" : format("b{}", output.type.bytes() * 8), output.name);
    }
    if (one.code.find("mem") != std::string::npos) {
      const size_t memoryAt = reserve(kScratchBytesPerBlock * kBlocks);
      kernel_.ptx += format("add.u64 mem, %scratch, {};\n", memoryAt);
      if (one.tensor) addMaps(*one.tensor, memoryAt);
    }
    kernel_.ptx += one.code + '\n';
    kernel_.outputsAt.push_back(kernel_.memory.size());
    for (const Register& output : one.outputs) store(output);
    kernel_.ptx += "}\n";
  }

  Kernel kernel_;
  std::map<std::string, size_t> inputsAt_;
};

}  // namespace

Kernel assemble(const Batch& batch) { return Assembler().run(batch); }

size_t outputBytes(const Case& one) {
  size_t bytes = 0;
  for (const Register& output : one.outputs) bytes += size_t{output.type.bytes()} * kThreads;
  return bytes;
}

}  // namespace rewarp::oracle
