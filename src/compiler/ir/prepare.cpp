#include "compiler/ir/prepare.h"

#include "compiler/ir/passes/passes.h"
#include "compiler/ir/validate.h"

namespace rewarp::ir {

Kernel prepare(Program program, const PrepareOptions& options) {
  for (const Function& function : program.functions) validate(function, "lowering");
  Kernel kernel = removeCalls(std::move(program), options.stackBytes);
  Function& body = kernel.body;
  makeReducible(body);
  buildSsa(body);
  simplify(body);
  // Each round can kill the last generic address that kept the others unknown.
  while (inferAddressSpaces(body)) simplify(body);
  removeDeadCode(body);
  validate(body, "preparing");
  return kernel;
}

}  // namespace rewarp::ir
