#include "compiler/codegen/cpu/loops.h"

#include <numeric>

#include "compiler/ir/passes/edit.h"

namespace rewarp::codegen::cpu {

using namespace ir;

BlockId copyLoop(Function& function, BlockId header, BlockId latch, std::map<Value, Value>& copies) {
  std::vector<BlockId> originals(latch - header + 1);
  std::iota(originals.begin(), originals.end(), header);
  const std::map<BlockId, BlockId> blocks = copyBlocks(function, originals, copies);
  for (const auto& [block, copy] : blocks) {
    for (const BlockId exit : function.blocks[block].successors()) {
      for (Inst& phi : function.blocks[exit].insts) {
        if (phi.op != Op::Phi || blocks.contains(exit)) break;
        const Value value = incoming(phi, block);
        phi.args.push_back(copies.contains(value) ? copies.at(value) : value);
        phi.blocks.push_back(copy);
      }
    }
  }
  return blocks.at(header);
}

}  // namespace rewarp::codegen::cpu
