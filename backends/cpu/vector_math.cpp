#include "backends/cpu/vector_math.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

namespace fusible::cpu {
namespace {

// Those that glibc has had since 2.22.
const std::map<llvm::Intrinsic::ID, std::string_view> vector_functions{
    {llvm::Intrinsic::sin, "sin"}, {llvm::Intrinsic::cos, "cos"}, {llvm::Intrinsic::pow, "pow"},
    {llvm::Intrinsic::exp, "exp"}, {llvm::Intrinsic::log, "log"},
};

/// An instruction set, as x86-64's vector function ABI names it.
struct VectorAbi {
  char letter;
  unsigned doubles;
};

VectorAbi vector_abi(const Processor& processor) {
  if (processor.has("avx512f")) return {'e', 8};
  return processor.has("avx2") ? VectorAbi{'d', 4} : VectorAbi{'b', 2};
}

// A scalar and a short vector fill a register with copies, so that a result has the same bits in any schedule.
llvm::Value* vector_call(llvm::IntrinsicInst& call, std::string_view function, VectorAbi abi) {
  llvm::IRBuilder<> ir(&call);
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(call.getType());
  const unsigned lanes = vector != nullptr ? vector->getNumElements() : 1;
  llvm::Type* wide = llvm::FixedVectorType::get(ir.getDoubleTy(), abi.doubles);
  const llvm::FunctionCallee callee = call.getModule()->getOrInsertFunction(
      fmt::format("_ZGV{}N{}{}_{}", abi.letter, abi.doubles, std::string(call.arg_size(), 'v'), function),
      llvm::FunctionType::get(wide, std::vector(call.arg_size(), wide), false));

  std::vector<llvm::Value*> parts;
  for (unsigned first = 0; first < lanes; first += abi.doubles) {
    std::vector<int> picked;
    for (unsigned lane = first; lane < first + abi.doubles; ++lane) picked.push_back(static_cast<int>(lane % lanes));
    std::vector<llvm::Value*> operands;
    for (llvm::Value* operand : call.args()) {
      if (vector == nullptr) operand = ir.CreateVectorSplat(1, operand);
      operands.push_back(ir.CreateFPExt(ir.CreateShuffleVector(operand, picked), wide));
    }
    llvm::CallInst* part = ir.CreateCall(callee, operands);
    part->setDoesNotAccessMemory();
    parts.push_back(ir.CreateFPTrunc(part, wide->getWithNewType(ir.getFloatTy())));
  }
  llvm::Value* all = parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir, parts);
  return vector != nullptr ? ir.CreateShuffleVector(all, llvm::createSequentialMask(0, lanes, 0))
                           : ir.CreateExtractElement(all, std::uint64_t{0});
}

}  // namespace

void call_vector_math(llvm::Module& module, const Processor& processor) {
  std::vector<llvm::IntrinsicInst*> calls;
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      if (call != nullptr && vector_functions.contains(call->getIntrinsicID()) &&
          call->getType()->getScalarType()->isFloatTy())
        calls.push_back(call);
    }
  }
  for (llvm::IntrinsicInst* call : calls) {
    call->replaceAllUsesWith(vector_call(*call, vector_functions.at(call->getIntrinsicID()), vector_abi(processor)));
    call->eraseFromParent();
  }
}

}  // namespace fusible::cpu
